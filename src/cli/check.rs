//! `admitd check`: would the cluster take these manifests?

use std::collections::HashMap;
use std::process::ExitCode;

use admitd_webhooks::admission::review::{Operation, Review};
use admitd_webhooks::engine::verdict::Verdict;
use admitd_webhooks::k8s::core::LAST_APPLIED;
use admitd_webhooks::k8s::json::get_str;
use admitd_webhooks::k8s::object::Object;
use admitd_webhooks::k8s::resource::{Key, ResourceName};
use admitd_webhooks::policy::builtin::kinds::builtin_kinds;
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::flags::Check;
use crate::check::manifest::{self, Fault, Found};
use crate::check::offline::{Checker, Identity, Subject};
use crate::check::report::{Outcome, Report};
use crate::kube::Collection;

pub async fn run(options: &Check) -> Result<ExitCode> {
    let mut judge = Checker::new(options.judging.options(options.cluster)?).await?;
    let mut report = Report {
        faults: std::mem::take(&mut judge.faults),
        ..Report::default()
    };
    let mut subjects = Vec::new();
    manifest::read_all(&options.paths, &mut |found| match found {
        Found::Manifest(document) => {
            judge.kinds.learn(&document.value);
            match Subject::new(document, &judge.kinds, &options.namespace) {
                Ok(subject) => subjects.push((subjects.len(), subject)),
                Err(fault) => report.faults.push(fault),
            }
        }
        Found::Skipped => report.skipped += 1,
        Found::Fault(fault) => report.faults.push(fault),
    });
    ensure!(
        !subjects.is_empty() || !report.faults.is_empty(),
        "nothing was checked: there is no manifest in the given paths"
    );

    subjects.sort_by_cached_key(|(_, subject)| turn(&judge, &subject.identity));
    let stored = std::mem::take(&mut judge.stored)
        .into_iter()
        .map(|subject| (subject.identity.slot(), subject.json));
    let mut session = Session {
        stored: stored.collect(),
        judge,
        generated: 0,
    };
    let mut outcomes = Vec::with_capacity(subjects.len());
    for (position, subject) in subjects {
        let is_review = subject.identity.kind == "AdmissionReview";
        match if is_review {
            session.replay(subject).await
        } else {
            Ok(session.apply(subject).await?)
        } {
            Ok(outcome) => {
                report.faults.extend(session.store(&outcome).err());
                outcomes.push((position, outcome));
            }
            Err(fault) => report.faults.push(fault),
        }
    }
    outcomes.sort_unstable_by_key(|(position, _)| *position);
    report.outcomes = outcomes.into_iter().map(|(_, outcome)| outcome).collect();
    report.print(options.judging.output)
}

/// Objects that others depend on go first.
fn turn(judge: &Checker, Identity { group, kind, .. }: &Identity) -> u8 {
    let is_workload = builtin_kinds()
        .iter()
        .map(|of| of.source.resource)
        .any(|r| r.group == group && r.kind == kind);
    match (group.as_str(), kind.as_str()) {
        ("", "Namespace") => 0,
        _ if !is_workload && judge.live.read().view.holds(group, kind) => 1,
        _ => 2,
    }
}

/// A cluster as it would be after the objects so far.
struct Session {
    judge: Checker,
    /// The objects that policies guard, for when one is written again.
    stored: HashMap<(String, String, Key), Box<RawValue>>,
    generated: usize,
}

impl Session {
    async fn apply(&self, mut subject: Subject) -> Result<Outcome> {
        if !self.judge.guards(&subject) {
            return Ok(Outcome {
                subject,
                operation: Operation::Create,
                verdict: Verdict::default(),
            });
        }
        let old = self
            .old(&subject.identity)
            .await
            .with_context(|| format!("cannot read {}", subject.identity))?;
        if let Some(merged) = old.as_deref().and_then(|old| as_kubectl_applies(old, &subject.json)) {
            subject.json = merged;
        }
        if let Some(kept) = old.as_deref().and_then(|old| with_status_of(old, &subject.json)) {
            subject.json = kept;
        }
        subject.apply_defaults();
        let request = self.judge.request(&subject, &subject.json, old.as_deref());
        let (operation, verdict) = (request.operation, self.judge.admit(&request).await);
        Ok(Outcome {
            subject,
            operation,
            verdict,
        })
    }

    async fn old(&self, identity: &Identity) -> Result<Option<Box<RawValue>>> {
        let Identity {
            group,
            plural,
            version,
            key,
            ..
        } = identity;
        match (self.stored.get(&identity.slot()), &self.judge.cluster) {
            (None, Some(cluster)) if !key.name.is_empty() => {
                let at = Collection::named(&ResourceName {
                    group: group.clone(),
                    plural: plural.clone(),
                });
                Ok(cluster
                    .get_any_version(at, &[version], key)
                    .await?
                    .map(RawValue::from_string)
                    .transpose()?)
            }
            (stored, _) => Ok(stored.cloned()),
        }
    }

    /// Judges the request in an AdmissionReview as it stands.
    async fn replay(&self, document: Subject) -> Result<Outcome, Fault> {
        let review =
            Review::parse(document.json.get().as_bytes()).map_err(|error| document.fault("", error.to_string()))?;
        let request = &review.request;
        // Only an object that would be stored as it is can join the view.
        let object = request
            .object
            .iter()
            .flatten()
            .find(|_| request.sub_resource.is_empty());
        let json = object
            .and_then(|object| RawValue::from_string(object.text().into()).ok())
            .unwrap_or_default();
        let origin = document
            .origin
            .clone()
            .map(|(file, lines)| (file, lines.below("request.object")));
        let subject = Subject {
            identity: Identity::of_request(request),
            json,
            origin,
        };
        Ok(Outcome {
            subject,
            operation: request.operation,
            verdict: self.judge.admit(request).await,
        })
    }

    /// Lets later objects see an admitted one.
    fn store(&mut self, outcome: &Outcome) -> Result<(), Fault> {
        let (subject, Some(json)) = (&outcome.subject, outcome.admitted()) else {
            return Ok(());
        };
        let mut text = json.get().to_owned();
        if subject.identity.key.name.is_empty() {
            self.generated += 1;
            let mut object: Value = serde_json::from_str(&text).unwrap_or_default();
            let name = format!("{}{:05}", subject.identity.generate_name, self.generated);
            *admitd_webhooks::k8s::json::slot(&mut object, &["metadata", "name"]) = name.into();
            text = object.to_string();
        } else if self.judge.guards(subject) {
            self.stored.insert(subject.identity.slot(), json.to_owned());
        }
        let inserted = subject.insert_into(&mut self.judge.live.write().view, &text);
        // A policy that only warns has already said what is unreadable.
        inserted.or_else(|fault| {
            if outcome.verdict.findings.is_empty() {
                Err(fault)
            } else {
                Ok(())
            }
        })
    }
}

/// An update leaves the stored status as it is, whatever the manifest says.
fn with_status_of(old: &RawValue, new: &RawValue) -> Option<Box<RawValue>> {
    let status = Object::parse(old.get()).ok()?.status::<Option<Value>>().ok()??;
    let mut object: serde_json::Map<String, Value> = serde_json::from_str(new.get()).ok()?;
    object.insert("status".into(), status);
    to_raw_value(&object).ok()
}

/// What `kubectl apply` makes of `old`, if kubectl manages it: fields that others have set stay.
fn as_kubectl_applies(old: &RawValue, new: &RawValue) -> Option<Box<RawValue>> {
    if !old.get().contains(LAST_APPLIED) {
        return None;
    }
    let mut object: Value = serde_json::from_str(old.get()).ok()?;
    let last: Value = serde_json::from_str(get_str(&object, &["metadata", "annotations", LAST_APPLIED])?).ok()?;
    let new: Value = serde_json::from_str(new.get()).ok()?;
    drop_removed(&mut object, &last, &new);
    json_patch::merge(&mut object, &new);
    to_raw_value(&object).ok()
}

fn drop_removed(object: &mut Value, last: &Value, new: &Value) {
    let (Value::Object(fields), Value::Object(last)) = (object, last) else {
        return;
    };
    for (key, before) in last {
        match (fields.get_mut(key), new.get(key)) {
            (Some(field), Some(now)) => drop_removed(field, before, now),
            // kubectl always sends these, as it keeps its own note in them.
            (Some(field), None) if key == "annotations" => drop_removed(field, before, &Value::Null),
            _ if new.get(key).is_none() => drop(fields.remove(key)),
            _ => {}
        }
    }
}
