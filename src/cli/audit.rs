//! `admitd audit`: judge what a cluster already holds, as if each object were new.
//!
//! Nothing is added to the view, and a policy never counts an object against its own name.

use std::collections::BTreeSet;
use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use admitd_webhooks::admission::review::Operation;
use admitd_webhooks::k8s::resource::ResourceName;
use anyhow::{Result, ensure};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::flags::Audit;
use crate::check::manifest::{Fault, Place};
use crate::check::offline::{Checker, Identity, Subject};
use crate::check::report::{Format, Outcome, Report};
use crate::kube::{Cluster, Collection, Page, found};

pub async fn run(Audit { judging }: &Audit) -> Result<ExitCode> {
    let mut judge = Checker::new(judging.options(judging.state.state.is_empty())?).await?;
    let (stored, faults) = (std::mem::take(&mut judge.stored), std::mem::take(&mut judge.faults));
    let report = Report {
        faults,
        ..Report::default()
    };
    let mut auditor = Auditor {
        judge,
        report,
        keeps_objects: judging.output == Format::Yaml,
    };
    match auditor.judge.cluster.clone() {
        Some(cluster) => auditor.audit_cluster(&cluster).await,
        None => {
            ensure!(
                auditor.judge.state_size > 0,
                "nothing was audited: there is no manifest in --state"
            );
            auditor.audit(stored).await;
        }
    }
    show_progress("");
    auditor.report.print(judging.output)
}

fn show_progress(text: &str) {
    if std::io::stderr().is_terminal() {
        let _ = write!(std::io::stderr(), "\r{text:<79}\r");
    }
}

struct Auditor {
    judge: Checker,
    report: Report,
    keeps_objects: bool,
}

impl Auditor {
    async fn audit(&mut self, subjects: Vec<Subject>) {
        for mut subject in subjects {
            if self.report.outcomes.len().is_multiple_of(500) {
                show_progress(&format!(
                    "{} audited; now {}",
                    self.report.outcomes.len(),
                    subject.identity.plural
                ));
            }
            let verdict = self
                .judge
                .admit(&self.judge.request(&subject, &subject.json, None))
                .await;
            if !self.keeps_objects && verdict.mutation.is_none() {
                subject.json = RawValue::NULL.to_owned();
            }
            self.report.outcomes.push(Outcome {
                subject,
                operation: Operation::Create,
                verdict,
            });
        }
    }

    async fn audit_cluster(&mut self, cluster: &Cluster) {
        let engine = self.judge.live.read().engine.clone();
        let on_create = engine
            .hooks()
            .map(|(_, hook)| hook)
            .filter(|hook| hook.operations.contains(&Operation::Create));
        for resource in on_create.map(|hook| &hook.resource).collect::<BTreeSet<_>>() {
            show_progress(&format!("{} audited; listing {resource}", self.report.outcomes.len()));
            let readable = engine
                .known_resources()
                .find(|known| known.name() == *resource)
                .map(|known| known.versions);
            match list(cluster, resource, readable).await {
                Ok(subjects) => self.audit(subjects).await,
                // The audit is incomplete, and says so, but the rest is still worth having.
                Err(error) => {
                    let place = Place {
                        file: resource.to_string().into(),
                        line: 0,
                    };
                    self.report.faults.push(Fault {
                        place,
                        cause: format!("cannot be listed: {error}"),
                    });
                }
            }
        }
    }
}

/// Every object of `resource`, in the first served version that can be listed.
async fn list(cluster: &Cluster, resource: &ResourceName, readable: Option<&[&str]>) -> Result<Vec<Subject>> {
    let mut failure = None;
    for version in cluster.versions_of(&resource.group).await? {
        if readable.is_some_and(|readable| !readable.contains(&version.as_str())) {
            continue;
        }
        let mut subjects = Vec::new();
        let read = |page: &Page| {
            let (group, plural, kind) = (
                resource.group.clone(),
                resource.plural.clone(),
                page.kind.trim_end_matches("List").into(),
            );
            let identity = Identity {
                group,
                version: version.clone(),
                kind,
                plural,
                ..Identity::default()
            };
            subjects.extend(page.items().filter_map(|text| subject(text, identity.clone())));
        };
        match found(cluster.list(&Collection::named(resource).version(&version), read).await) {
            Ok(Some(_)) => return Ok(subjects),
            Ok(None) => {}
            Err(error) => failure = Some(error),
        }
    }
    failure.map_or(Ok(Vec::new()), |error| Err(error.into()))
}

fn subject(text: &str, mut identity: Identity) -> Option<Subject> {
    let mut object: Value = serde_json::from_str(text).ok()?;
    // Lists of built-in kinds leave these out.
    json_patch::merge(
        &mut object,
        &serde_json::json!({"apiVersion": identity.api_version(), "kind": identity.kind, "metadata": {"managedFields": null}}),
    );
    let field = |key| object["metadata"][key].as_str().unwrap_or_default();
    identity.key = admitd_webhooks::k8s::resource::Key::new(field("namespace"), field("name"));
    Some(Subject {
        identity,
        json: to_raw_value(&object).ok()?,
        origin: None,
    })
}
