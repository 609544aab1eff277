//! What `check` and `audit` say of a run as a whole, so that they never pass by seeing less than the cluster would.

use std::collections::{BTreeMap, BTreeSet};

use admitd_core::k8s::quota_id::QuotaId;
use admitd_core::k8s::text::counted;
use admitd_core::store::{Namespace, Reader};
use admitd_quota::amount::Measure;
use admitd_webhooks::view::View;

use crate::check::offline::Checker;
use crate::check::report::{Outcome, QuotaChange};
use crate::live::State;
use crate::manifest::Fault;
use crate::manifest::identity::Identity;

pub fn assumed_namespace(outcomes: &[Outcome], checker: &Checker) -> Option<String> {
    let subjects = outcomes.iter().map(|outcome| &outcome.subject);
    let mut assumed = subjects
        .filter(|own| own.has_assumed_namespace && !own.identity.key.namespace.is_empty() && checker.guards(own));
    let first = &assumed.next()?.identity;
    let others = match assumed.count() {
        0 => String::new(),
        count => format!(" and {}", counted(count as u64, "other object")),
    };
    Some(format!(
        "the namespace default was assumed for {first}{others}; pass -n if that is wrong"
    ))
}

/// One warning for each namespace whose labels would matter, and are not known.
pub fn unknown_namespaces(outcomes: &[Outcome], checker: &Checker) -> Vec<Fault> {
    let State { engine, view } = &*checker.live.read();
    let mut seen = BTreeSet::new();
    let mut warnings = BTreeMap::new();
    for Outcome { subject, .. } in outcomes {
        let Identity { group, plural, key, .. } = &subject.identity;
        let namespace = &key.namespace;
        if namespace.is_empty() || !seen.insert((namespace, group, plural)) {
            continue;
        }
        let is_known = || matches!(Reader::as_is(view.store()).get::<Namespace>("", namespace), Ok(Some(_)));
        let is_selected_by_labels =
            || engine.depends_on_namespace(group, plural) || checker.policies.select_namespaces(group, plural);
        let cause = if view
            .usage()
            .is_some_and(|usage| usage.may_escape_a_selector(namespace, view.store()))
        {
            "has GPUs, but its labels are unknown, and so are its quotas"
        } else if !is_known() && is_selected_by_labels() {
            "was taken to have no labels, and rules, modes or policies go by them"
        } else {
            continue;
        };
        let cause = format!("the namespace {namespace} {cause}; add its Namespace, or use the cluster");
        warnings
            .entry(namespace)
            .or_insert_with(|| subject.fault("metadata.namespace", cause));
    }
    warnings.into_values().collect()
}

/// The GPUs that each quota uses, and its limit.
pub type QuotaUse = BTreeMap<QuotaId, (u64, Option<u64>)>;

pub fn quota_use(view: &View) -> QuotaUse {
    let summaries = view.usage_view().into_iter().flat_map(|view| view.summaries());
    let gpus = |numbers: &BTreeMap<Measure, u64>| numbers.get(&Measure::Gpus).copied();
    summaries
        .map(|own| (own.id, (gpus(&own.used).unwrap_or(0), gpus(&own.limits))))
        .collect()
}

pub fn quota_changes(before: &QuotaUse, after: &QuotaUse) -> Vec<QuotaChange> {
    let quotas: BTreeSet<&QuotaId> = before.keys().chain(after.keys()).collect();
    let change = |quota: &QuotaId| QuotaChange {
        quota: quota.to_string(),
        gpus_before: before.get(quota).map(|(used, _)| *used),
        gpus_after: after.get(quota).map(|(used, _)| *used),
        limit: after.get(quota).and_then(|(_, limit)| *limit),
    };
    quotas.into_iter().map(change).collect()
}
