//! Whether a verdict depends on the labels of a namespace whose Namespace is in no file.
//!
//! The objects are judged again with each set of labels that some selector tells apart. Under a quota of 8 GPUs that
//! selects `org: ml`, a Pod with 2 passes with that label and without it, so nothing is said. One with 16 does not.

use std::collections::{BTreeMap, BTreeSet};

use admitd_core::k8s::core::NAME_LABEL;
use admitd_core::k8s::object::Labels;
use admitd_core::k8s::selector::Selector;
use admitd_core::k8s::text::listed;
use admitd_core::store::{Namespace, Reader};
use serde_json::json;
use serde_json::value::RawValue;

use super::offline::Checker;
use super::report::FailOn;
use crate::manifest::Fault;
use crate::manifest::identity::Identity;
use crate::manifest::subject::Subject;

/// The most verdicts that are worked out again. Beyond that, the labels are taken to matter.
const MOST_VERDICTS: usize = 1_000_000;
/// The most selectors of policies that one set of labels is made to meet: a rule's, its mode's and an exception's.
const MOST_COMBINED: usize = 3;
/// A value that no selector lists.
const OTHER_VALUE: &str = "any";

/// An object that was judged, and the one that it replaced.
pub struct Judged<'a> {
    pub subject: &'a Subject,
    pub old: Option<&'a RawValue>,
}

/// One fault for each namespace whose labels would matter. `others` are the namespaces of the objects in `--state`.
/// The view is left in no particular state.
pub async fn find(checker: &Checker, judged: &[Judged<'_>], others: &BTreeSet<String>, fail_on: FailOn) -> Vec<Fault> {
    // A namespace that a cluster lacks has no labels.
    if checker.cluster.is_some() {
        return Vec::new();
    }
    let is_unknown = |name: &&str| {
        !name.is_empty()
            && !matches!(
                Reader::as_is(checker.live.read().view.store()).get::<Namespace>("", name),
                Ok(Some(_))
            )
    };
    let named = judged
        .iter()
        .map(|own| namespace_of(own.subject))
        .chain(others.iter().map(String::as_str));
    let unknown: BTreeSet<&str> = named.collect::<BTreeSet<_>>().into_iter().filter(is_unknown).collect();
    if unknown.is_empty() {
        return Vec::new();
    }

    let mut faults = BTreeMap::new();
    let mut note = |subject: &Subject, why: String| {
        let own = namespace_of(subject);
        let names = if unknown.contains(own) {
            own.into()
        } else {
            listed(unknown.iter().take(3))
        };
        let cause = format!(
            "the verdict on {} depends on the labels of the namespace {names}, which is in no file: {why}; \
             pass its Namespace with the manifests or in --state, or use --cluster",
            subject.identity
        );
        faults
            .entry(own.to_owned())
            .or_insert_with(|| subject.fault("metadata.namespace", cause));
    };
    let in_unknown = || {
        judged
            .iter()
            .map(|own| own.subject)
            .filter(|subject| unknown.contains(namespace_of(subject)))
    };
    let mut readers = BTreeMap::new();
    for subject in in_unknown() {
        let Identity { group, plural, .. } = &subject.identity;
        let reader = readers
            .entry((group, plural, namespace_of(subject)))
            .or_insert_with(|| {
                let rule = checker
                    .live
                    .read()
                    .engine
                    .rule_reading_namespace_metadata(group, plural);
                rule.or_else(|| {
                    checker
                        .policies
                        .reading_namespace_metadata(group, plural, namespace_of(subject))
                })
            });
        if let Some(policy) = reader {
            note(subject, format!("{policy} reads them"));
        }
    }

    let may_have_gpus = others.iter().any(|name| unknown.contains(name.as_str()))
        || in_unknown().any(|subject| bears_on_a_charge(checker, &subject.identity));
    match label_sets(checker, may_have_gpus, MOST_VERDICTS / judged.len().max(1)) {
        None => in_unknown().for_each(|subject| note(subject, "too many selectors go by them to try each".into())),
        Some(sets) if sets.is_empty() => {}
        Some(sets) => {
            let without = passing(checker, judged, &unknown, &Labels::new(), fail_on).await;
            for labels in sets {
                let with = passing(checker, judged, &unknown, &labels, fail_on).await;
                let shown = listed(labels.iter().map(|(key, value)| format!("{key}={value}")));
                for (own, (passes, _)) in judged
                    .iter()
                    .zip(with.iter().zip(&without))
                    .filter(|(_, (with, without))| with != without)
                {
                    note(
                        own.subject,
                        format!("it {} with {shown}", if *passes { "passes only" } else { "fails" }),
                    );
                }
            }
        }
    }
    faults.into_values().collect()
}

fn namespace_of(subject: &Subject) -> &str {
    &subject.identity.key.namespace
}

/// Whether the object is a workload, or something that one takes its GPUs from.
fn bears_on_a_charge(checker: &Checker, object: &Identity) -> bool {
    let state = checker.live.read();
    let kinds = state.view.usage().into_iter().flat_map(|usage| usage.counted().kinds());
    kinds
        .flat_map(|kind| kind.sources())
        .any(|source| source.resource.group == object.group && source.resource.kind == object.kind)
}

/// Whether each object passes if the `unknown` namespaces have `labels`.
async fn passing(
    checker: &Checker,
    judged: &[Judged<'_>],
    unknown: &BTreeSet<&str>,
    labels: &Labels,
    fail_on: FailOn,
) -> Vec<bool> {
    // What cannot be read has been reported already.
    let put = |subject: &Subject, json: Option<&RawValue>| {
        let Identity { group, kind, key, .. } = &subject.identity;
        let view = &mut checker.live.write().view;
        match json {
            Some(json) => drop(view.insert(group, kind, json.get())),
            None => view.remove(group, kind, key),
        }
    };
    judged.iter().rev().for_each(|own| put(own.subject, own.old));
    for name in unknown {
        let namespace = json!({"metadata": {"name": name, "labels": labels}}).to_string();
        let view = &mut checker.live.write().view;
        let _ = view.insert("", "Namespace", &namespace);
    }
    let mut passing = Vec::new();
    for Judged { subject, old } in judged {
        let verdict = checker.admit_manifest(subject, *old).await;
        if verdict.allowed() && !subject.identity.key.name.is_empty() {
            put(
                subject,
                Some(
                    verdict
                        .mutation
                        .as_ref()
                        .map_or(&subject.json, |mutation| &mutation.object),
                ),
            );
        }
        passing.push(if fail_on == FailOn::Warn {
            verdict.findings.is_empty()
        } else {
            verdict.allowed()
        });
    }
    passing
}

/// The sets of labels that are worth a try: those of a few policies together, alone and, if `with_quotas`, with those
/// of each quota. `None` if there are more than `most`.
fn label_sets(checker: &Checker, with_quotas: bool, most: usize) -> Option<BTreeSet<Labels>> {
    let state = checker.live.read();
    let of_policies = checker
        .namespace_selectors
        .iter()
        .chain(checker.policies.namespace_selectors());
    let of_policies: BTreeSet<Labels> = of_policies.flat_map(telling_labels).collect();
    let quotas = state.view.usage().into_iter().flat_map(|usage| usage.tree().quotas());
    let of_quotas = quotas
        .filter(|_| with_quotas)
        .filter_map(|quota| quota.spec.scope.selector.as_ref())
        .flat_map(telling_labels)
        .collect();

    let mut sets = BTreeSet::from([Labels::new()]);
    for additions in [&of_policies; MOST_COMBINED].into_iter().chain([&of_quotas]) {
        for set in sets.clone() {
            sets.extend(
                additions
                    .iter()
                    .map(|labels: &Labels| set.clone().into_iter().chain(labels.clone()).collect()),
            );
            if sets.len() > most + 1 {
                return None;
            }
        }
    }
    sets.remove(&Labels::new());
    Some(sets)
}

/// The sets of labels that meet `selector`, and each label that it excludes. The name is always known.
fn telling_labels(selector: &Selector) -> Vec<Labels> {
    let mut meeting = vec![selector.match_labels.clone()];
    let mut sets = Vec::new();
    for requirement in selector.match_expressions.iter().filter(|own| own.key != NAME_LABEL) {
        let values = requirement.values.iter().map(String::as_str);
        let values = values.chain(requirement.values.is_empty().then_some(OTHER_VALUE));
        let labels = values.map(|value| (requirement.key.clone(), value.to_owned()));
        if requirement.holds(&Labels::new()) {
            sets.extend(labels.map(|label| Labels::from([label])));
            continue;
        }
        let with = |label: (String, String)| {
            let with_label = move |set: &Labels| set.clone().into_iter().chain([label.clone()]).collect();
            meeting.iter().map(with_label)
        };
        meeting = labels.flat_map(with).take(MOST_VERDICTS).collect();
    }
    sets.extend(meeting);
    sets.iter_mut().for_each(|labels| drop(labels.remove(NAME_LABEL)));
    sets.retain(|labels| !labels.is_empty());
    sets
}
