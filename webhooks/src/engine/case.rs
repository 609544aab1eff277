//! Running one test case: `admitd test` and the tables of the built-in policies both do it here.

use std::collections::BTreeMap;

use admitd_core::admission::hook::Phase;
use admitd_core::admission::review::Review;
use admitd_core::store::Answers;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::verdict::Verdict;
use super::{Caller, Engine, Surroundings};
use crate::view::View;

/// What has come of a review.
pub struct Admitted {
    /// Of both phases.
    pub verdict: Verdict,
    /// As patched.
    pub object: Value,
}

impl Engine {
    /// Both phases, as the API server runs them, over a view that is complete.
    /// It is an error if a second pass would patch the object again.
    pub fn admit(&self, mut review: Value, view: &View, now: Timestamp) -> Result<Admitted, String> {
        let run = |phase, review: &Value| {
            let body = review.to_string();
            let review = Review::parse(body.as_bytes()).map_err(|error| error.to_string())?;
            let answers = &Answers::default();
            let verdict = self.evaluate(
                self.everything(phase),
                &review.request,
                Surroundings {
                    view,
                    answers,
                    now,
                    caller: Caller::Authenticated,
                },
            );
            verdict.map_err(|need| format!("it would take {need}"))
        };
        let mut verdict = run(Phase::Mutate, &review)?;
        if let Some(mutation) = &verdict.mutation {
            let object = &mut review["request"]["object"];
            json_patch::patch(object, &mutation.patch).map_err(|error| format!("the patch does not apply: {error}"))?;
            if serde_json::from_str::<Value>(mutation.object.get()).ok().as_ref() != Some(object) {
                return Err("the patch gives another object than later policies saw".into());
            }
            if let Some(patch) = run(Phase::Mutate, &review)?.patch() {
                return Err(format!("a second pass patches the object again: {patch}"));
            }
        }
        if verdict.allowed() {
            let validated = run(Phase::Validate, &review)?;
            verdict.findings.extend(validated.findings);
            verdict.advice.extend(validated.advice);
        }
        let object = review["request"]["object"].take();
        Ok(Admitted { verdict, object })
    }
}

/// What a case expects. Whatever is not given may be anything, but for `allowed`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Expect {
    /// True, unless another key speaks of a denial.
    allowed: Option<bool>,
    /// The denial names it.
    policy: Option<String>,
    /// Each is in the denial, letter case aside.
    message: Vec<Value>,
    /// Each is in some warning, letter case aside. An empty list means that there is no warning.
    warnings: Option<Vec<Value>>,
    /// One for each line of the denial, in order: parts of it with ` … ` between them.
    pub denial_lines: Option<Vec<String>>,
    /// The same for the warnings.
    pub warning_lines: Option<Vec<String>>,
    /// Values in the request that no denial or warning may repeat.
    pub unsaid: Vec<String>,
    /// Whether there is no patch.
    pub unchanged: Option<bool>,
    /// By JSON pointer into the patched object. A map matches as a subset.
    has: BTreeMap<String, Value>,
    lacks: Vec<String>,
}

impl Expect {
    /// Each way in which the outcome of `review` is not as expected.
    pub fn misses(&self, review: &Value, admitted: &Admitted) -> Vec<String> {
        let mut misses = self.of_denial(&admitted.verdict);
        misses.extend(self.of_warnings(&admitted.verdict.warnings()));
        misses.extend(self.of_object(admitted));
        let said = admitted.verdict.denial().unwrap_or_default() + &admitted.verdict.warnings().join("\n");
        for value in &self.unsaid {
            if !review.to_string().contains(value) {
                misses.push(format!("{value:?} is not in the request, so nothing could repeat it"));
            } else if said.contains(value) {
                misses.push(format!("expected no word of {value:?}, got: {said}"));
            }
        }
        misses
    }

    fn of_denial(&self, verdict: &Verdict) -> Vec<String> {
        let has_lines = self.denial_lines.as_ref().is_some_and(|lines| !lines.is_empty());
        let speaks_of_denial = self.policy.is_some() || !self.message.is_empty() || has_lines;
        let denial = match (self.allowed.unwrap_or(!speaks_of_denial), verdict.denial()) {
            (true, None) => return Vec::new(),
            (true, Some(denial)) => return vec![format!("expected it to be admitted, got: {denial}")],
            (false, None) => return vec!["expected a denial, but it was admitted".into()],
            (false, Some(denial)) => denial,
        };
        let policy = self.policy.iter().map(|policy| format!("[{policy}]"));
        let missing = policy
            .chain(self.message.iter().map(text_of))
            .filter(|part| !has_part(&denial, part));
        let mut misses: Vec<_> = missing
            .map(|part| format!("expected {part:?} in the denial, got: {denial}"))
            .collect();
        let lines: Vec<String> = verdict.denials().map(ToString::to_string).collect();
        misses.extend(line_miss("denial", self.denial_lines.as_deref(), &lines));
        misses
    }

    fn of_warnings(&self, warnings: &[String]) -> Vec<String> {
        let mut misses = Vec::new();
        if self.warnings.as_ref().is_some_and(Vec::is_empty) && !warnings.is_empty() {
            misses.push(format!("expected no warning, got {warnings:?}"));
        }
        for part in self.warnings.iter().flatten().map(text_of) {
            if !warnings.iter().any(|warning| has_part(warning, &part)) {
                misses.push(format!("expected a warning with {part:?}, got {warnings:?}"));
            }
        }
        misses.extend(line_miss("warnings", self.warning_lines.as_deref(), warnings));
        misses
    }

    fn of_object(&self, Admitted { verdict, object }: &Admitted) -> Vec<String> {
        let mut misses = Vec::new();
        match (self.unchanged, verdict.patch()) {
            (Some(true), Some(patch)) => misses.push(format!("expected no patch, got {patch}")),
            (Some(false), None) => misses.push("expected a patch, got none".into()),
            _ => {}
        }
        for (pointer, wanted) in &self.has {
            match object.pointer(pointer) {
                Some(found) if matches(found, wanted) => {}
                Some(found) => misses.push(format!("expected {wanted} at {pointer}, got {found}")),
                None => misses.push(format!("expected {wanted} at {pointer}, got nothing")),
            }
        }
        for pointer in &self.lacks {
            if !pointer.starts_with('/') {
                misses.push(format!("{pointer:?} is no JSON pointer; write it like /spec/replicas"));
            } else if let Some(found) = object.pointer(pointer) {
                misses.push(format!("expected nothing at {pointer}, got {found}"));
            }
        }
        misses
    }
}

/// A number need not be quoted.
fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

fn has_part(text: &str, part: &str) -> bool {
    text.to_lowercase().contains(&part.to_lowercase())
}

fn line_miss(what: &str, expected: Option<&[String]>, lines: &[String]) -> Option<String> {
    let expected = expected?;
    let has_parts = |(parts, line): (&String, &String)| parts.split(" … ").all(|part| line.contains(part));
    let holds = expected.len() == lines.len() && expected.iter().zip(lines).all(has_parts);
    (!holds).then(|| format!("expected the {what} {expected:?}, got {lines:?}"))
}

fn matches(found: &Value, wanted: &Value) -> bool {
    match (found, wanted) {
        (Value::Object(found), Value::Object(wanted)) => wanted
            .iter()
            .all(|(key, wanted)| found.get(key).is_some_and(|found| matches(found, wanted))),
        (Value::Array(found), Value::Array(wanted)) => {
            found.len() == wanted.len() && found.iter().zip(wanted).all(|(found, wanted)| matches(found, wanted))
        }
        _ => found == wanted,
    }
}
