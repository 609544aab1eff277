//! The `matchConditions` of an entry: CEL by which the API server spares us a call.

use std::collections::BTreeSet;

use admitd_core::admission::hook::Hook;
use admitd_core::k8s::names::Pattern;

use crate::policy::builtin;

/// Conditions that all hold when all those of one of `hooks` do.
pub(super) fn for_any_of(hooks: &[&Hook]) -> Vec<String> {
    let alternatives: BTreeSet<Vec<String>> = hooks.iter().map(|hook| for_hook(hook)).collect();
    let mut shared = alternatives.first().cloned().unwrap_or_default();
    for alternative in &alternatives {
        shared.retain(|condition| alternative.contains(condition));
    }
    let mut remainders = Vec::new();
    for alternative in &alternatives {
        let own = alternative.iter().filter(|condition| !shared.contains(condition));
        let own: Vec<String> = own.map(|condition| format!("({condition})")).collect();
        if own.is_empty() {
            // This hook wants every request that the shared conditions let through.
            return shared;
        }
        remainders.push(own.join(" && "));
    }
    shared.push(remainders.join(" || "));
    shared
}

fn for_hook(hook: &Hook) -> Vec<String> {
    let mut conditions = hook.scope.conditions.clone();
    if !hook.scope.namespaces.is_empty() {
        let tests: Vec<String> = hook.scope.namespaces.iter().map(is_in_namespace).collect();
        conditions.push(tests.join(" || "));
    }
    for probe in builtin::probes() {
        if hook.resource == probe.resource.name() {
            let match_condition = probe.match_condition;
            conditions.push(match_condition());
        }
    }
    // These let finalizers be removed while admitd is down.
    let metadata_changes = Hook::METADATA_CHANGES;
    if hook.is_on_known_custom_resource() {
        conditions.push(format!(
            "request.operation != 'UPDATE' || object.?spec != oldObject.?spec || {metadata_changes}"
        ));
    } else if hook.known.is_none() {
        conditions.push(format!(
            "request.operation != 'UPDATE' || !has(object.metadata.deletionTimestamp) || {metadata_changes} \
             || size(object) != size(oldObject) \
             || object.exists(k, k != 'metadata' && !(k in oldObject && object[k] == oldObject[k]))"
        ));
    }
    conditions
}

fn is_in_namespace(pattern: &Pattern) -> String {
    let namespace = "request.?namespace.orValue('')";
    match pattern.prefix() {
        Some(prefix) => format!("{namespace}.startsWith('{prefix}')"),
        None => format!("{namespace} == '{pattern}'"),
    }
}
