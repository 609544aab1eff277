//! What `check` says of a run as a whole, so that it never passes by seeing less than the cluster would.

use std::collections::{BTreeMap, BTreeSet};

use admitd_webhooks::k8s::resource::Key;
use admitd_webhooks::k8s::text::counted;
use admitd_webhooks::quota::amount::Measure;
use admitd_webhooks::view::View;

use crate::check::manifest::Fault;
use crate::check::offline::Checker;
use crate::check::report::{Outcome, QuotaChange};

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

pub fn unknown_namespaces(outcomes: &[Outcome], view: &View) -> Vec<Fault> {
    let Some(usage) = view.usage() else { return Vec::new() };
    let mut seen = BTreeSet::new();
    let mut warnings = Vec::new();
    for Outcome { subject, .. } in outcomes {
        let namespace = &subject.identity.key.namespace;
        if seen.insert(namespace) && usage.may_escape_a_selector(namespace, view.store()) {
            let cause = format!(
                "the namespace {namespace} has GPUs, but its labels are unknown, and so are its quotas; add its Namespace, or pass --cluster"
            );
            warnings.push(subject.fault("metadata.namespace", cause));
        }
    }
    warnings
}

/// The GPUs that each quota uses, and its limit.
pub type QuotaUse = BTreeMap<Key, (u64, Option<u64>)>;

pub fn quota_use(view: &View) -> QuotaUse {
    let Some(usage) = view.usage() else {
        return QuotaUse::new();
    };
    let summaries = usage.quota_keys().into_iter().filter_map(|key| usage.summary(&key));
    let gpus = |numbers: &BTreeMap<Measure, u64>| numbers.get(&Measure::Gpus).copied();
    summaries
        .map(|own| (own.key, (gpus(&own.used).unwrap_or(0), gpus(&own.limits))))
        .collect()
}

pub fn quota_changes(before: &QuotaUse, after: &QuotaUse) -> Vec<QuotaChange> {
    let quotas: BTreeSet<&Key> = before.keys().chain(after.keys()).collect();
    let change = |quota: &Key| QuotaChange {
        quota: quota.to_string(),
        gpus_before: before.get(quota).map(|(used, _)| *used),
        gpus_after: after.get(quota).map(|(used, _)| *used),
        limit: after.get(quota).and_then(|(_, limit)| *limit),
    };
    quotas.into_iter().map(change).collect()
}
