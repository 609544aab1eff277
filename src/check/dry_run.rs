//! Applying manifests in memory, so that each is judged with those before it in place.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use admitd_core::admission::review::{Operation, Request, Review};
use admitd_core::k8s::json::slot;
use admitd_core::k8s::quota_id::QuotaId;
use admitd_core::k8s::resource::ResourceName;
use admitd_quota::tree::spec::source_of;
use admitd_quota::workload::registry::service_kinds;
use admitd_webhooks::engine::verdict::Verdict;
use admitd_webhooks::view::View;
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use serde_json::value::RawValue;

use super::input::Input;
use super::offline::{Checker, Options};
use super::quota_changes::Quotas;
use super::recorded::CONFIG_KIND;
use super::report::{FailOn, Outcome, Report};
use super::unknown_labels::{self, Judged};
use super::{kubectl, missing_references, remarks};
use crate::kube::Collection;
use crate::manifest::Fault;
use crate::manifest::identity::{Identity, ObjectId};
use crate::manifest::subject::Subject;

/// Judges the manifests of `input`. The report has them in the order in which they were read.
/// A verdict that depends on something unknown is an error, or with `allows_undecided` a warning.
pub async fn run(options: Options, input: &Input, fail_on: FailOn, allows_undecided: bool) -> Result<Report> {
    let mut report = Report::default();
    let mut manifests = input.read(&options, &mut report);
    manifests
        .subjects
        .retain(|subject| subject.identity.kind != CONFIG_KIND);
    ensure!(
        !manifests.subjects.is_empty() || !report.input.faults.is_empty() || !input.base.is_empty(),
        "nothing was checked: there is no manifest in the given paths"
    );
    let mut of_base = Report::default();
    let base = input.read_base(&options, &mut of_base).subjects;
    report.input.faults.extend(of_base.input.faults);
    let (checker, state) = Checker::load(options, &mut manifests, &mut report.input).await?;

    let mut undecided = state.undecided;
    let stored_namespaces: BTreeSet<String> = state
        .guarded
        .iter()
        .chain(&base)
        .map(|subject| subject.identity.key.namespace.clone())
        .collect();
    let namespace_of = |Subject { identity, .. }: &Subject| match identity.is_namespace() {
        true => identity.key.name.clone(),
        false => identity.key.namespace.clone(),
    };
    let namespaces = manifests.subjects.iter().map(namespace_of).collect();
    let mut dry_run = DryRun::new(checker, state.guarded);
    let gone = dry_run.start_from(base, &manifests.subjects, input.default_namespace());
    let before = Quotas::of(&dry_run.checker.live.read().view, &namespaces);
    let objections = dry_run.delete_all(gone).await;
    let applied = dry_run.apply_all(manifests.subjects, &mut report).await?;
    report.outcomes.extend(objections);

    let checker = &dry_run.checker;
    if input.namespace.is_none() {
        report
            .notes
            .extend(remarks::assumed_namespace(&report.outcomes, checker));
    }
    if !input.base.is_empty() {
        let after = Quotas::of(&checker.live.read().view, &namespaces);
        report.quotas = before.changes_to(&after);
        report.input.warnings.extend(before.caps_lifted_in(&after));
        report.input.warnings.extend(before.namespaces_freed_in(&after));
    }
    undecided.extend(missing_references::find(checker, &report.outcomes));
    let judged = applied.iter().map(|(position, old)| Judged {
        subject: &report.outcomes[*position].subject,
        old: old.as_deref(),
    });
    undecided.extend(unknown_labels::find(checker, &judged.collect::<Vec<_>>(), &stored_namespaces, fail_on).await);
    undecided.extend(remarks::undecided_policies(&report.outcomes));
    if allows_undecided {
        report.input.warnings.extend(undecided);
    } else if !undecided.is_empty() {
        report.input.faults.extend(undecided);
        report
            .notes
            .push("with --allow-undecided, a verdict that cannot be told is only a warning".into());
    }
    Ok(report)
}

/// The request in an AdmissionReview, and what it is about.
pub fn read_review(document: &Subject) -> Result<(Request<'_>, Subject), Fault> {
    let review = Review::parse(document.json.get().as_bytes());
    let request = review.map_err(|error| document.fault("", error.to_string()))?.request;
    let subject = Subject {
        origin: document.origin.clone().map(|origin| origin.below("request.object")),
        ..Subject::of(
            Identity::of_request(&request),
            storable_object(&request).unwrap_or_default(),
        )
    };
    Ok((request, subject))
}

/// The object that a manifest has replaced, if any.
type Replaced = Option<Box<RawValue>>;

/// Objects that others depend on are applied first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Namespaces,
    Dependencies,
    Rest,
    /// No `kubectl apply` sends a review, so what one does must not make room for a manifest.
    Reviews,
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

    /// Takes `base` as applied, unless a cluster or the state knows better. Returns what `manifests` no longer have.
    fn start_from(&mut self, base: Vec<Subject>, manifests: &[Subject], default_namespace: &str) -> Vec<Subject> {
        let kept: HashSet<ObjectId> = manifests.iter().map(|subject| subject.identity.id()).collect();
        let mut gone = Vec::new();
        for mut subject in base.into_iter().filter(|subject| !subject.identity.key.name.is_empty()) {
            subject.map_by(&self.checker.kinds, default_namespace);
            let id = subject.identity.id();
            subject.apply_defaults(&self.checker.kinds);
            if self.checker.cluster.is_none() && !self.stored.contains_key(&id) {
                // What is wrong with it is past.
                let _ = subject.insert_into(&mut self.checker.live.write().view, subject.json.get());
                self.stored.insert(id.clone(), subject.json.clone());
            }
            if !kept.contains(&id) {
                gone.push(subject);
            }
        }
        gone
    }

    /// Returns the outcomes of the deletions that something objects to.
    async fn delete_all(&mut self, mut gone: Vec<Subject>) -> Vec<Outcome> {
        gone.sort_by_cached_key(|subject| Reverse(self.stage_of(&subject.identity)));
        let mut objections = Vec::new();
        for subject in gone {
            let request = Request {
                operation: Operation::Delete,
                object: None,
                ..self.checker.request(&subject, Some(&subject.json))
            };
            let verdict = self.checker.admit(&request).await;
            // Keeping it would only add denials that follow from this one.
            self.delete(&subject.identity);
            if !verdict.findings.is_empty() {
                objections.push(Outcome::new(subject, Operation::Delete, verdict));
            }
        }
        objections
    }

    fn delete(&mut self, identity: &Identity) {
        self.stored.remove(&identity.id());
        self.checker
            .live
            .write()
            .view
            .remove(&identity.group, &identity.kind, &identity.key);
    }

    /// Returns the guarded manifests in the order in which they were applied: the position of each among the outcomes,
    /// and the object that it replaced.
    async fn apply_all(&mut self, subjects: Vec<Subject>, report: &mut Report) -> Result<Vec<(usize, Replaced)>> {
        let mut stages: BTreeMap<Stage, Vec<(usize, Subject)>> = BTreeMap::new();
        for (position, subject) in subjects.into_iter().enumerate() {
            stages
                .entry(self.stage_of(&subject.identity))
                .or_default()
                .push((position, subject));
        }
        let mut outcomes = BTreeMap::new();
        let mut applied = Vec::new();
        for subjects in stages.into_values() {
            let first = applied.len();
            for (position, subject) in subjects {
                if subject.identity.is_review() {
                    let replayed = self
                        .replay(&subject)
                        .await
                        .map_err(|fault| report.input.faults.push(fault));
                    outcomes.extend(replayed.map(|outcome| (position, outcome)));
                    continue;
                }
                let (outcome, old) = self.apply(subject).await?;
                report.input.faults.extend(self.store(&outcome).err());
                applied.extend(self.checker.guards(&outcome.subject).then_some((position, old)));
                outcomes.insert(position, outcome);
            }
            while self.apply_denied_quotas_again(&applied[first..], &mut outcomes).await? {}
        }
        // Quotas go first, but what they cover and what that uses is known only now.
        for (position, old) in &applied {
            if let Some(outcome) = outcomes
                .get_mut(position)
                .filter(|outcome| is_quota(outcome) && outcome.verdict.allowed())
            {
                outcome.verdict.advice = self
                    .checker
                    .admit_manifest(&outcome.subject, old.as_deref())
                    .await
                    .advice;
            }
        }
        // A review that cannot be read has no outcome.
        let positions: Vec<usize> = outcomes.keys().copied().collect();
        report.outcomes = outcomes.into_values().collect();
        Ok(applied
            .into_iter()
            .filter_map(|(position, old)| Some((positions.binary_search(&position).ok()?, old)))
            .collect())
    }

    /// One change may raise a guarantee before it lowers another, and then a second `kubectl apply` completes it.
    /// Returns whether a quota was admitted this time.
    async fn apply_denied_quotas_again(
        &mut self,
        applied: &[(usize, Replaced)],
        outcomes: &mut BTreeMap<usize, Outcome>,
    ) -> Result<bool> {
        let mut has_admitted = false;
        for (position, old) in applied {
            if let Some(outcome) = outcomes
                .get_mut(position)
                .filter(|outcome| is_quota(outcome) && !outcome.verdict.allowed())
            {
                outcome.verdict = self.checker.admit_manifest(&outcome.subject, old.as_deref()).await;
                has_admitted |= outcome.verdict.allowed();
                self.store(outcome)?;
            }
        }
        Ok(has_admitted)
    }

    fn stage_of(&self, identity: &Identity) -> Stage {
        if identity.is_namespace() {
            return Stage::Namespaces;
        }
        if identity.is_review() {
            return Stage::Reviews;
        }
        let view = &self.checker.live.read().view;
        if view.holds(&identity.group, &identity.kind) && !is_workload(identity, view) {
            return Stage::Dependencies;
        }
        Stage::Rest
    }

    /// Also returns the object that it replaces.
    async fn apply(&self, mut subject: Subject) -> Result<(Outcome, Replaced)> {
        if !self.checker.guards(&subject) {
            return Ok((Outcome::new(subject, Operation::Create, Verdict::default()), None));
        }
        let old = self.get(&subject.identity).await;
        let old = old.with_context(|| format!("cannot read {}", subject.identity))?;
        if let Some(old) = &old {
            subject.json = kubectl::apply(old, subject.json);
        }
        subject.apply_defaults(&self.checker.kinds);
        let operation = if old.is_some() {
            Operation::Update
        } else {
            Operation::Create
        };
        let verdict = self.checker.admit_manifest(&subject, old.as_deref()).await;
        Ok((Outcome::new(subject, operation, verdict), old))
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

    /// Judges the request in an AdmissionReview as it stands, and does what it would.
    async fn replay(&mut self, document: &Subject) -> Result<Outcome, Fault> {
        let (request, subject) = read_review(document)?;
        let outcome = Outcome::new(subject, request.operation, self.checker.admit(&request).await);
        match request.operation {
            _ if request.dry_run || !outcome.verdict.allowed() => {}
            Operation::Delete => self.delete(&outcome.subject.identity),
            _ => self.store(&outcome)?,
        }
        Ok(outcome)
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

fn is_quota(Outcome { subject, .. }: &Outcome) -> bool {
    subject
        .identity
        .is(source_of(&QuotaId::of(&subject.identity.key)).resource)
}

fn is_workload(identity: &Identity, view: &View) -> bool {
    let counted = view.usage().map(|usage| usage.counted().kinds()).unwrap_or_default();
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
