//! Applying manifests in memory, so that each is judged with those before it in place.

use std::collections::HashMap;
use std::path::PathBuf;

use admitd_webhooks::admission::review::{Operation, Request, Review};
use admitd_webhooks::engine::verdict::Verdict;
use admitd_webhooks::k8s::json::slot;
use admitd_webhooks::k8s::resource::ResourceName;
use admitd_webhooks::policy::builtin::kinds::service_kinds;
use admitd_webhooks::view::View;
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use serde_json::value::RawValue;

use super::kubectl;
use super::manifest::{self, Fault, Found, Kinds};
use super::offline::{Checker, Identity, ObjectId, Options, State, Subject};
use super::report::{Outcome, Report};
use crate::kube::Collection;

/// Judges the manifests in `paths`. The report has them in the order in which they were read.
pub async fn run(options: Options, paths: &[PathBuf], default_namespace: &str) -> Result<Report> {
    let (checker, state) = Checker::load(options).await?;
    let State {
        mut kinds,
        guarded,
        faults,
        ..
    } = state;
    let mut report = Report {
        faults,
        ..Report::default()
    };
    let subjects = read_subjects(paths, &mut kinds, default_namespace, &mut report);
    ensure!(
        !subjects.is_empty() || !report.faults.is_empty(),
        "nothing was checked: there is no manifest in the given paths"
    );

    let mut dry_run = DryRun::new(checker, guarded);
    let mut subjects: Vec<_> = subjects.into_iter().enumerate().collect();
    subjects.sort_by_cached_key(|(_, subject)| dry_run.stage_of(&subject.identity));
    let mut outcomes = Vec::with_capacity(subjects.len());
    for (position, subject) in subjects {
        let outcome = if subject.identity.kind == "AdmissionReview" {
            match dry_run.replay(subject).await {
                Ok(outcome) => outcome,
                Err(fault) => {
                    report.faults.push(fault);
                    continue;
                }
            }
        } else {
            dry_run.apply(subject).await?
        };
        if let Err(fault) = dry_run.store(&outcome) {
            report.faults.push(fault);
        }
        outcomes.push((position, outcome));
    }
    outcomes.sort_unstable_by_key(|(position, _)| *position);
    report.outcomes = outcomes.into_iter().map(|(_, outcome)| outcome).collect();
    Ok(report)
}

/// What is skipped or cannot be read goes into `report`.
fn read_subjects(paths: &[PathBuf], kinds: &mut Kinds, default_namespace: &str, report: &mut Report) -> Vec<Subject> {
    let mut subjects = Vec::new();
    manifest::read_all(paths, &mut |found| match found {
        Found::Manifest(document) => {
            kinds.learn(&document.value);
            match Subject::new(document, kinds, default_namespace) {
                Ok(subject) => subjects.push(subject),
                Err(fault) => report.faults.push(fault),
            }
        }
        Found::Skipped => report.skipped += 1,
        Found::Fault(fault) => report.faults.push(fault),
    });
    subjects
}

/// Objects that others depend on are applied first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Namespaces,
    Dependencies,
    Rest,
}

/// A cluster as it would be after the objects so far.
struct DryRun {
    checker: Checker,
    /// The objects that policies guard, for when one is written again.
    stored: HashMap<ObjectId, Box<RawValue>>,
    generated_names: usize,
}

impl DryRun {
    fn new(checker: Checker, guarded: Vec<Subject>) -> Self {
        let stored = guarded.into_iter().map(|subject| (subject.identity.id(), subject.json));
        Self {
            checker,
            stored: stored.collect(),
            generated_names: 0,
        }
    }

    fn stage_of(&self, identity: &Identity) -> Stage {
        if identity.is_namespace() {
            return Stage::Namespaces;
        }
        let view = &self.checker.live.read().view;
        if view.holds(&identity.group, &identity.kind) && !is_workload(identity, view) {
            return Stage::Dependencies;
        }
        Stage::Rest
    }

    async fn apply(&self, mut subject: Subject) -> Result<Outcome> {
        if !self.checker.guards(&subject) {
            return Ok(Outcome {
                subject,
                operation: Operation::Create,
                verdict: Verdict::default(),
            });
        }
        let old = self.get(&subject.identity).await;
        let old = old.with_context(|| format!("cannot read {}", subject.identity))?;
        if let Some(old) = &old {
            subject.json = kubectl::apply(old, subject.json);
        }
        subject.apply_defaults();
        let request = self.checker.request(&subject, old.as_deref());
        let operation = request.operation;
        let verdict = self.checker.admit(&request).await;
        Ok(Outcome {
            subject,
            operation,
            verdict,
        })
    }

    /// The object as this run has left it, or else as the cluster has it.
    async fn get(&self, identity: &Identity) -> Result<Option<Box<RawValue>>> {
        if let Some(stored) = self.stored.get(&identity.id()) {
            return Ok(Some(stored.clone()));
        }
        let Some(cluster) = &self.checker.cluster else {
            return Ok(None);
        };
        if identity.key.name.is_empty() {
            return Ok(None);
        }
        let collection = Collection::named(&ResourceName {
            group: identity.group.clone(),
            plural: identity.plural.clone(),
        });
        let at = collection.version(&identity.version).within(&identity.key.namespace);
        match cluster.get(&at, &identity.key.name).await? {
            Some(json) => Ok(Some(RawValue::from_string(json)?)),
            None => Ok(None),
        }
    }

    /// Judges the request in an AdmissionReview as it stands.
    async fn replay(&self, document: Subject) -> Result<Outcome, Fault> {
        let review = Review::parse(document.json.get().as_bytes());
        let request = review.map_err(|error| document.fault("", error.to_string()))?.request;
        let subject = Subject {
            identity: Identity::of_request(&request),
            json: storable_object(&request).unwrap_or_default(),
            origin: document.origin.clone().map(|origin| origin.below("request.object")),
        };
        Ok(Outcome {
            subject,
            operation: request.operation,
            verdict: self.checker.admit(&request).await,
        })
    }

    /// Lets later objects see an admitted one.
    fn store(&mut self, outcome: &Outcome) -> Result<(), Fault> {
        let Some(admitted) = outcome.admitted() else {
            return Ok(());
        };
        let subject = &outcome.subject;
        let mut json = admitted.get().to_owned();
        if subject.identity.key.name.is_empty() {
            json = self.with_generated_name(&json, &subject.identity.generate_name);
        } else if self.checker.guards(subject) {
            self.stored.insert(subject.identity.id(), admitted.to_owned());
        }
        let inserted = subject.insert_into(&mut self.checker.live.write().view, &json);
        // A policy that only warns has already said what is unreadable.
        if outcome.verdict.findings.is_empty() {
            inserted
        } else {
            Ok(())
        }
    }

    fn with_generated_name(&mut self, json: &str, prefix: &str) -> String {
        self.generated_names += 1;
        let mut object: Value = serde_json::from_str(json).unwrap_or_default();
        *slot(&mut object, &["metadata", "name"]) = format!("{prefix}{:05}", self.generated_names).into();
        object.to_string()
    }
}

fn is_workload(identity: &Identity, view: &View) -> bool {
    let counted = view.usage().map(|usage| usage.settings().kinds()).unwrap_or_default();
    service_kinds().iter().chain(counted.iter().copied()).any(|workload| {
        let resource = workload.source.resource;
        resource.group == identity.group && resource.kind == identity.kind
    })
}

/// Only an object that would be stored as it is can join the view.
fn storable_object(request: &Request) -> Option<Box<RawValue>> {
    if !request.sub_resource.is_empty() {
        return None;
    }
    let Some(Ok(object)) = &request.object else {
        return None;
    };
    RawValue::from_string(object.text().into()).ok()
}
