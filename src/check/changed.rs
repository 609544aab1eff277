//! `check --changed`: the recorded reviews whose verdict another config would change.
//!
//! The cluster has moved on since they were recorded, and that alone may change a verdict. So each review is also
//! judged again under the config that it was recorded with, and counts only if the two configs disagree.

use std::collections::HashMap;

use admitd_webhooks::engine::verdict::{Advice, Verdict};
use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::dry_run::read_review;
use super::input::Input;
use super::offline::{Checker, Manifests, Options};
use super::recorded::{CONFIG_KIND, Gist};
use super::report::{Outcome, Report};
use crate::config::Settings;
use crate::manifest::Findings;
use crate::manifest::subject::Subject;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Recorded {
    recorded: Gist,
    config: Value,
}

pub async fn run(options: Options, input: &Input) -> Result<Report> {
    let mut report = Report::default();
    let documents = input.read(&options, &mut report).subjects;
    let (checker, _) = Checker::load(options.clone(), &mut Manifests::default(), &mut report.input).await?;
    let mut earlier: HashMap<String, Checker> = HashMap::new();
    let mut in_force: Option<(&Subject, String)> = None;
    let mut listed = HashMap::new();
    let mut reviews = 0;
    for document in &documents {
        let Recorded { recorded, config } = serde_json::from_str(document.json.get()).unwrap_or_default();
        if document.identity.kind == CONFIG_KIND {
            let text = config.to_string();
            if !earlier.contains_key(&text) {
                let loaded = checker_for(config, options.clone()).await;
                earlier.insert(
                    text.clone(),
                    loaded.with_context(|| document.fault("", "cannot load the recorded config"))?,
                );
            }
            in_force = Some((document, text));
        }
        if !document.identity.is_review() {
            continue;
        }
        reviews += 1;
        let (request, subject) = read_review(document)?;
        let mut verdict = checker.admit(&request).await;
        let gist = Gist::of(&verdict);
        let is_changed = match in_force
            .as_ref()
            .filter(|(config, _)| file_of(config) == file_of(document))
        {
            Some((_, text)) => {
                let before = earlier[text].admit(&request).await;
                has_other_patch(&before, &verdict) || (Gist::of(&before) != gist && recorded != gist)
            }
            None => recorded != gist,
        };
        if !is_changed {
            continue;
        }
        verdict.advice.push(Advice {
            policy: "recorded".into(),
            path: request.operation.as_str().into(),
            message: format!("it was {}", recorded.describe()),
        });
        // The API server sends one write to several entries. The one that had something to say tells most.
        let write = (subject.identity.id(), request.operation, gist);
        let index = *listed.entry(write).or_insert(report.outcomes.len());
        let outcome = Outcome::new(subject, request.operation, verdict);
        match report.outcomes.get_mut(index) {
            Some(earlier) if recorded != Gist::default() => *earlier = outcome,
            Some(_) => {}
            None => report.outcomes.push(outcome),
        }
    }
    ensure!(
        reviews > 0,
        "nothing was replayed: there is no AdmissionReview in the given paths"
    );
    report.notes.push(format!(
        "of {reviews} reviews, only those whose verdict would change are counted"
    ));
    Ok(report)
}

async fn checker_for(config: Value, mut options: Options) -> Result<Checker> {
    options.config = Settings::parse(config)?.config;
    Ok(
        Checker::load(options, &mut Manifests::default(), &mut Findings::default())
            .await?
            .0,
    )
}

fn file_of(document: &Subject) -> Option<&str> {
    document.origin.as_ref().map(|origin| &*origin.file)
}

fn has_other_patch(before: &Verdict, after: &Verdict) -> bool {
    before.allowed() && after.allowed() && before.patch() != after.patch()
}
