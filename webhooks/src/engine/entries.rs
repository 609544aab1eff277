//! Grouping hooks into the entries of the webhook configurations.
//!
//! The user sees one entry's denial only, and a GPU reservation must come after every other
//! check. So all hooks on a guarded custom resource share an entry, named after the resource.
//! Only a hook that fails open stands apart, as an entry has one failure policy.
//! Elsewhere a wide entry would put ordinary objects at risk, so there each built-in policy has its
//! own, and rules share one only if they select the same objects.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Active;
use crate::admission::hook::{Hook, Phase, Scope};
use crate::admission::review::Operation;
use crate::apis::kserve::LLMS;
use crate::k8s::core::NAME_LABEL;
use crate::k8s::resource::ResourceName;
use crate::k8s::selector::{Requirement, Selector};
use crate::policy::Mode;
use crate::policy::builtin::kserve::probe;

/// One entry of a webhook configuration.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Its path is `/<phase>/<name>`.
    pub name: String,
    /// Which configuration it is in.
    pub phase: Phase,
    /// The requests that it takes.
    pub rules: Vec<EntryRule>,
    /// The namespaces that it takes.
    pub namespace_selector: Selector,
    /// The objects that it takes.
    pub object_selector: Selector,
    /// CEL that must all be true for the API server to call.
    pub conditions: Vec<String>,
    /// Whether requests pass when admitd cannot be reached.
    pub fail_open: bool,
    /// Whether it can write to the ledger.
    pub reserves: bool,
}

/// A resource or subresource in an [`Entry`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct EntryRule {
    pub group: String,
    pub versions: &'static [&'static str],
    /// `plural` or `plural/subresource`.
    pub resource: String,
    pub operations: BTreeSet<Operation>,
}

pub(super) struct Plan {
    pub entries: Vec<Entry>,
    /// The policies of each entry. Those of built-in policies that are off are there, and empty:
    /// another replica may turn one on a moment earlier.
    pub policies: BTreeMap<(Phase, String), Vec<usize>>,
}

pub(super) fn plan(active: &[Active], builtin_hooks: &[(Arc<str>, Hook)]) -> Plan {
    let known = builtin_hooks
        .iter()
        .filter_map(|(_, hook)| hook.known)
        .filter(|resource| resource.custom);
    let guarded: BTreeSet<ResourceName> = known.map(|resource| resource.name()).collect();
    let entry_of = |id: &str, hook: &Hook| match hook.known {
        Some(resource) if resource.custom && hook.fail_open => (hook.phase, format!("{id}.{resource}")),
        _ if guarded.contains(&hook.resource) => (hook.phase, hook.resource.to_string()),
        Some(_) => (hook.phase, id.to_owned()),
        None => (
            hook.phase,
            format!("rules-{:08x}.{}", fingerprint(&hook.scope), hook.resource),
        ),
    };

    let mut policies: BTreeMap<_, Vec<usize>> = builtin_hooks.iter().map(|(id, h)| (entry_of(id, h), vec![])).collect();
    let mut members: BTreeMap<_, Vec<(Mode, &Hook)>> = BTreeMap::new();
    for (index, Active { configured, hooks }) in active.iter().enumerate() {
        for hook in hooks {
            let key = entry_of(&configured.id, hook);
            members.entry(key.clone()).or_default().push((configured.mode, hook));
            let indexes = policies.entry(key).or_default();
            if !indexes.contains(&index) {
                indexes.push(index);
            }
        }
    }
    let entries = members
        .into_iter()
        .map(|((phase, name), members)| entry(phase, name, &members))
        .collect();
    Plan { entries, policies }
}

fn entry(phase: Phase, name: String, members: &[(Mode, &Hook)]) -> Entry {
    let hooks = || members.iter().map(|(_, hook)| *hook);
    let enforced = || {
        members
            .iter()
            .filter(|(mode, _)| *mode == Mode::Enforce)
            .map(|(_, hook)| *hook)
    };
    let versions = hooks()
        .find_map(|hook| hook.known)
        .map_or(&["*"][..], |resource| resource.versions);
    let mut operations: BTreeMap<_, BTreeSet<Operation>> = BTreeMap::new();
    for hook in hooks() {
        operations
            .entry((&hook.resource, hook.subresource))
            .or_default()
            .extend(&hook.operations);
    }
    let rules = operations
        .into_iter()
        .map(|((ResourceName { group, plural }, subresource), operations)| {
            let resource = if subresource.is_empty() {
                plural.clone()
            } else {
                format!("{plural}/{subresource}")
            };
            EntryRule {
                group: group.clone(),
                versions,
                resource,
                operations,
            }
        });
    Entry {
        name,
        phase,
        rules: rules.collect(),
        namespace_selector: unanimous(hooks().map(|hook| namespace_selector(&hook.scope))),
        object_selector: unanimous(hooks().map(|hook| hook.scope.object_selector.clone())),
        conditions: any_of(hooks().map(conditions).collect()),
        fail_open: enforced().all(|hook| hook.fail_open),
        reserves: enforced().any(|hook| hook.reserves),
    }
}

/// The selector that all hooks have; if they differ, the one that selects everything.
fn unanimous(mut selectors: impl Iterator<Item = Selector>) -> Selector {
    let first = selectors.next().unwrap_or_default();
    if selectors.all(|other| other == first) {
        first
    } else {
        Selector::default()
    }
}

fn namespace_selector(scope: &Scope) -> Selector {
    let mut selector = scope.namespace_selector.clone();
    if !scope.exempt_namespaces.is_empty() {
        selector
            .match_expressions
            .push(Requirement::new(NAME_LABEL, "NotIn", scope.exempt_namespaces.clone()));
    }
    selector
}

/// Conditions that hold when all those of one of the `alternatives` do.
fn any_of(alternatives: BTreeSet<Vec<String>>) -> Vec<String> {
    let is_shared = |condition: &String| alternatives.iter().all(|all| all.contains(condition));
    let mut result: Vec<String> = alternatives
        .first()
        .into_iter()
        .flatten()
        .filter(|c| is_shared(c))
        .cloned()
        .collect();
    let rest = |all: &Vec<String>| {
        all.iter()
            .filter(|c| !is_shared(c))
            .map(|c| format!("({c})"))
            .collect::<Vec<_>>()
    };
    let rests: Vec<String> = alternatives.iter().map(|all| rest(all).join(" && ")).collect();
    if !rests.iter().any(String::is_empty) {
        result.push(rests.join(" || "));
    }
    result
}

fn conditions(hook: &Hook) -> Vec<String> {
    let mut all = hook.scope.conditions.clone();
    if !hook.scope.namespaces.is_empty() {
        let namespace = "request.?namespace.orValue('')";
        let tests = hook.scope.namespaces.iter().map(|pattern| match pattern.prefix() {
            Some(prefix) => format!("{namespace}.startsWith('{prefix}')"),
            None => format!("{namespace} == '{pattern}'"),
        });
        all.push(tests.collect::<Vec<_>>().join(" || "));
    }
    if hook.resource == LLMS.name() {
        all.push(probe::condition());
    }
    let relabelled = Hook::METADATA_CHANGES;
    // These let finalizers be removed while admitd is down.
    match hook.known {
        Some(resource) if resource.custom => {
            all.push(format!(
                "request.operation != 'UPDATE' || object.?spec != oldObject.?spec || {relabelled}"
            ));
        }
        Some(_) => {}
        None => all.push(format!(
            "request.operation != 'UPDATE' || !has(object.metadata.deletionTimestamp) || {relabelled} \
             || size(object) != size(oldObject) \
             || object.exists(k, k != 'metadata' && !(k in oldObject && object[k] == oldObject[k]))"
        )),
    }
    all
}

/// FNV-1a of what a scope selects. Replicas of different releases must agree on it.
fn fingerprint(scope: &Scope) -> u32 {
    let namespaces: Vec<&str> = scope.namespaces.iter().map(|pattern| pattern.as_str()).collect();
    let text = serde_json::json!([namespaces, scope.namespace_selector, scope.object_selector]).to_string();
    text.bytes().fold(0x811c_9dc5, |hash, byte| {
        (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)
    })
}
