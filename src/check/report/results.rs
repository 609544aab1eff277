//! What a report holds, whatever its format.

use std::collections::BTreeMap;
use std::fmt;

use admitd_core::admission::review::Operation;
use admitd_core::k8s::text::counted;
use admitd_webhooks::engine::verdict::{Effect, Verdict};
use json_patch::{AddOperation, Patch, PatchOperation, ReplaceOperation};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::manifest::subject::Subject;
use crate::manifest::{Findings, Place};

/// One object and its verdict.
pub struct Outcome {
    pub subject: Subject,
    pub operation: Operation,
    pub verdict: Verdict,
}

/// A violation or a remark, in the one shape that the formats need.
pub(super) struct Note<'a> {
    pub policy: &'a str,
    /// `denied`, `warned`, `audited`, `excepted` or `advised`.
    pub effect: &'static str,
    pub reason: &'static str,
    pub path: &'a str,
    pub message: &'a str,
    pub exception: Option<&'a str>,
    /// As the API server would show it, on one line.
    pub line: String,
    pub place: Option<Place>,
}

impl Outcome {
    pub fn new(subject: Subject, operation: Operation, verdict: Verdict) -> Self {
        Self {
            subject,
            operation,
            verdict,
        }
    }

    /// The admitted object for people: with its patch, but if possible without the API server's defaults.
    pub(super) fn admitted_as_written(&self) -> Option<Value> {
        let complete = self.admitted()?;
        let written = self.subject.as_written.as_ref().and_then(|json| {
            let mut object = serde_json::from_str(json.get()).ok()?;
            self.verdict
                .patch()
                .iter()
                .try_for_each(|patch| json_patch::patch(&mut object, patch))
                .ok()?;
            Some(object)
        });
        written.or_else(|| serde_json::from_str(complete.get()).ok())
    }

    /// The patch, without the values that came from a Secret.
    pub(super) fn shown_patch(&self) -> Option<Patch> {
        let mut patch = self.verdict.patch()?.clone();
        for operation in &mut patch.0 {
            if let PatchOperation::Add(AddOperation { value, .. })
            | PatchOperation::Replace(ReplaceOperation { value, .. }) = operation
            {
                self.verdict.secrets.conceal_json(value);
            }
        }
        Some(patch)
    }

    /// The object before the patch, without the values that came from a Secret.
    pub(super) fn shown_original(&self) -> Value {
        let mut object = serde_json::from_str(self.subject.json.get()).unwrap_or_default();
        self.verdict.secrets.conceal_json(&mut object);
        object
    }

    pub(super) fn notes(&self) -> Vec<Note<'_>> {
        let mut notes = Vec::new();
        for finding in &self.verdict.findings {
            let exception = match &finding.effect {
                Effect::Excepted(reason) => Some(&**reason),
                _ => None,
            };
            notes.push(Note {
                policy: &finding.policy,
                effect: finding.effect.as_str(),
                reason: finding.violation.reason,
                path: &finding.violation.path,
                message: &finding.violation.message,
                exception,
                line: finding.to_string(),
                place: self.subject.place(&finding.violation.path),
            });
        }
        for advice in &self.verdict.advice {
            notes.push(Note {
                policy: &advice.policy,
                effect: "advised",
                reason: "advice",
                path: &advice.path,
                message: &advice.message,
                exception: None,
                line: advice.to_string(),
                place: self.subject.place(&advice.path),
            });
        }
        notes
    }

    pub(super) fn has_notes(&self) -> bool {
        !self.verdict.findings.is_empty() || !self.verdict.advice.is_empty()
    }

    /// The file that the object comes from, unless it comes from a cluster.
    pub(super) fn file(&self) -> Option<&str> {
        self.subject.origin.as_ref().map(|origin| &*origin.file)
    }

    /// The object as it would be stored.
    pub fn admitted(&self) -> Option<&RawValue> {
        if !self.verdict.allowed() {
            return None;
        }
        let json: &RawValue = match &self.verdict.mutation {
            Some(mutation) => &mutation.object,
            None => &self.subject.json,
        };
        if json.get() == "null" { None } else { Some(json) }
    }
}

/// What a change does to a quota.
#[derive(serde::Serialize)]
pub struct QuotaChange {
    pub quota: String,
    #[serde(flatten)]
    pub gpus: GpuChange,
    /// Each model that the quota limits, before or after.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub models: BTreeMap<String, GpuChange>,
}

/// A figure is missing where the quota is, or has no limit.
#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GpuChange {
    pub gpus_before: Option<u64>,
    pub gpus_after: Option<u64>,
    pub limit: Option<u64>,
    /// The limit before the change, if that was another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit_before: Option<u64>,
}

#[derive(Default)]
pub struct Report {
    pub outcomes: Vec<Outcome>,
    pub input: Findings,
    /// What was assumed. It fails no run.
    pub notes: Vec<String>,
    /// Only with `--base`.
    pub quotas: Vec<QuotaChange>,
    /// Files that are no manifests.
    pub skipped: usize,
}

#[derive(serde::Serialize)]
pub(super) struct Summary {
    pub checked: usize,
    pub admitted: usize,
    pub patched: usize,
    pub warned: usize,
    pub denied: usize,
    pub skipped: usize,
    pub errors: usize,
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} checked: {} denied, ", self.checked, self.denied)?;
        write!(f, "{} admitted ", self.admitted)?;
        write!(f, "({} patched, {} with warnings)", self.patched, self.warned)?;
        if self.skipped > 0 {
            write!(f, "; {} skipped", counted(self.skipped as u64, "other file"))?;
        }
        if self.errors > 0 {
            write!(f, "; {}", counted(self.errors as u64, "error"))?;
        }
        Ok(())
    }
}

impl Report {
    pub(super) fn summary(&self) -> Summary {
        Summary {
            checked: self.outcomes.len(),
            admitted: self.count(|outcome| outcome.verdict.allowed()),
            patched: self.count(|outcome| outcome.verdict.mutation.is_some()),
            warned: self.count(|outcome| outcome.verdict.allowed() && outcome.has_notes()),
            denied: self.count(|outcome| !outcome.verdict.allowed()),
            skipped: self.skipped,
            errors: self.input.faults.len(),
        }
    }

    fn count(&self, holds: fn(&Outcome) -> bool) -> usize {
        self.outcomes.iter().filter(|outcome| holds(outcome)).count()
    }
}
