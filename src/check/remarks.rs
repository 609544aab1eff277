//! What `check` and `audit` say of a run as a whole, so that they never pass by seeing less than the cluster would.

use std::collections::BTreeMap;

use admitd_core::k8s::text::counted;
use admitd_webhooks::engine::verdict::{Effect, Finding};
use admitd_webhooks::vap::UNDECIDED;

use crate::check::offline::Checker;
use crate::check::report::Outcome;
use crate::manifest::Fault;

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

/// One remark for each policy whose verdict on some object only the API server could give.
pub fn undecided_policies(outcomes: &[Outcome]) -> Vec<Fault> {
    let mut by_policy = BTreeMap::new();
    for Outcome { subject, verdict, .. } in outcomes.iter().filter(|outcome| outcome.verdict.allowed()) {
        let may_deny = |finding: &&Finding| finding.violation.reason == UNDECIDED && finding.effect == Effect::Warned;
        for finding in verdict.findings.iter().filter(may_deny) {
            let cause = format!(
                "{} may deny {} ({}); try `kubectl apply --dry-run=server`",
                finding.policy, subject.identity, finding.violation.message
            );
            by_policy
                .entry(&finding.policy)
                .or_insert_with(|| subject.fault("", cause));
        }
    }
    by_policy.into_values().collect()
}
