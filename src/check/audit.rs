//! Judging what a cluster already holds, as if each object were new.
//!
//! Nothing is added to the view, and a policy never counts an object against its own name.

use std::collections::BTreeSet;

use admitd_core::admission::review::Operation;
use admitd_core::k8s::resource::{Key, ResourceName};
use admitd_webhooks::engine::Engine;
use admitd_webhooks::vap::AdmissionPolicies;
use anyhow::{Result, ensure};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::offline::{Checker, Manifests, Options};
use super::report::{FailOn, Outcome, Report};
use super::unknown_labels::{self, Judged};
use crate::kube::{ApiResult, Cluster, Collection, found};
use crate::manifest::identity::Identity;
use crate::manifest::subject::Subject;
use crate::manifest::{Fault, Kinds, Place};

const OBJECTS_PER_PROGRESS: usize = 500;

/// Without `keeps_objects`, the report holds only the objects that were patched, to save memory.
pub async fn run(options: Options, keeps_objects: bool, show_progress: fn(&str)) -> Result<Report> {
    let mut report = Report::default();
    let mut nothing = Manifests {
        kinds: Kinds::of(&Engine::new(options.config.clone(), &options.server_namespace)),
        ..Manifests::default()
    };
    let (checker, state) = Checker::load(options, &mut nothing, &mut report.input).await?;
    let mut auditor = Auditor {
        checker: &checker,
        report,
        // Those of files are judged again if labels are unknown.
        keeps_objects: keeps_objects || checker.cluster.is_none(),
        show_progress,
    };
    if let Some(cluster) = &checker.cluster {
        auditor.audit_cluster(cluster).await?;
    } else {
        ensure!(state.size > 0, "nothing was audited: there is no manifest in --state");
        auditor.audit(state.guarded).await;
    }
    let mut report = auditor.report;
    let judged = report
        .outcomes
        .iter()
        .map(|Outcome { subject, .. }| Judged { subject, old: None });
    let unknown = unknown_labels::find(&checker, &judged.collect::<Vec<_>>(), &BTreeSet::new(), FailOn::Warn).await;
    report.input.warnings.extend(state.undecided);
    report.input.warnings.extend(unknown);
    Ok(report)
}

struct Auditor<'a> {
    checker: &'a Checker,
    report: Report,
    keeps_objects: bool,
    show_progress: fn(&str),
}

impl Auditor<'_> {
    async fn audit(&mut self, subjects: Vec<Subject>) {
        for mut subject in subjects {
            let audited = self.report.outcomes.len();
            if audited.is_multiple_of(OBJECTS_PER_PROGRESS) {
                (self.show_progress)(&format!("{audited} audited; now {}", subject.identity.plural));
            }
            let verdict = self.checker.admit_manifest(&subject, None).await;
            if !self.keeps_objects && verdict.mutation.is_none() {
                subject.json = RawValue::NULL.to_owned();
                subject.as_written = None;
            }
            self.report
                .outcomes
                .push(Outcome::new(subject, Operation::Create, verdict));
        }
    }

    async fn audit_cluster(&mut self, cluster: &Cluster) -> Result<()> {
        let engine = self.checker.live.read().engine.clone();
        let mut resources = guarded_on_create(&engine);
        resources.extend(matched_by(&self.checker.policies, cluster).await?);
        for resource in &resources {
            let audited = self.report.outcomes.len();
            (self.show_progress)(&format!("{audited} audited; listing {resource}"));
            let known = engine.known_resources().find(|known| known.name() == *resource);
            let readable_versions = known.map(|known| known.versions);
            match list(cluster, resource, readable_versions).await {
                Ok(subjects) => self.audit(subjects).await,
                // The audit is incomplete, and says so, but the rest is still worth having.
                Err(error) => self.report.input.faults.push(Fault {
                    place: Place::whole(resource.to_string()),
                    cause: format!("cannot be listed: {error}"),
                }),
            }
        }
        Ok(())
    }
}

fn guarded_on_create(engine: &Engine) -> BTreeSet<ResourceName> {
    let mut resources = BTreeSet::new();
    for (_, hook) in engine.hooks() {
        if hook.operations.contains(&Operation::Create) && hook.subresource.is_empty() {
            resources.insert(hook.resource.clone());
        }
    }
    resources
}

/// A policy may have wildcards, so this goes through all that the cluster can list.
async fn matched_by(policies: &AdmissionPolicies, cluster: &Cluster) -> Result<Vec<ResourceName>> {
    let mut matched = Vec::new();
    if policies.is_empty() {
        return Ok(matched);
    }
    for group in cluster.groups().await? {
        // An aggregated API that is down has nothing to list either.
        for (_, resource) in cluster.resources_of(&group).await.unwrap_or_default() {
            let has_verb = |verb: &str| resource.verbs.iter().any(|own| own == verb);
            if has_verb("list") && has_verb("create") && policies.may_match(&group, &resource.name) {
                matched.push(ResourceName {
                    group: group.clone(),
                    plural: resource.name,
                });
            }
        }
    }
    Ok(matched)
}

/// Every object of `resource`, in the first served version that can be listed.
async fn list(cluster: &Cluster, resource: &ResourceName, readable: Option<&[&str]>) -> ApiResult<Vec<Subject>> {
    let mut versions = cluster.versions_of(&resource.group).await?;
    if let Some(readable) = readable {
        versions.retain(|version| readable.contains(&version.as_str()));
    }
    let mut last_error = None;
    for version in versions {
        match found(list_version(cluster, resource, &version).await) {
            Ok(Some(subjects)) => return Ok(subjects),
            Ok(None) => {}
            Err(error) => last_error = Some(error),
        }
    }
    match last_error {
        Some(error) => Err(error),
        None => Ok(Vec::new()),
    }
}

async fn list_version(cluster: &Cluster, resource: &ResourceName, version: &str) -> ApiResult<Vec<Subject>> {
    let mut objects = Vec::new();
    let collection = Collection::named(resource).version(version);
    let listed = cluster.list(&collection, |json| objects.push(json.to_owned())).await?;
    // The kind may come after the items.
    let identity = Identity {
        group: resource.group.clone(),
        version: version.into(),
        kind: listed.kind,
        plural: resource.plural.clone(),
        ..Identity::default()
    };
    Ok(objects
        .into_iter()
        .filter_map(|json| subject(&json, identity.clone()))
        .collect())
}

fn subject(json: &str, mut identity: Identity) -> Option<Subject> {
    let mut object: Value = serde_json::from_str(json).ok()?;
    // Lists of built-in kinds leave out each item's type.
    let patch = json!({
        "apiVersion": identity.api_version(),
        "kind": identity.kind,
        "metadata": {"managedFields": null},
    });
    json_patch::merge(&mut object, &patch);
    let metadata = |field| object["metadata"][field].as_str().unwrap_or_default();
    identity.key = Key::new(metadata("namespace"), metadata("name"));
    Some(Subject::of(identity, to_raw_value(&object).ok()?))
}
