//! Grouping hooks into the entries of the webhook configurations.
//!
//! The user sees one entry's denial only, and a GPU reservation must come after every other
//! check. So all hooks on a guarded custom resource share an entry, named after the resource.
//! An entry has one failure policy, so a validating hook that fails open stands apart, and rules stand apart from
//! built-in mutating hooks that fail open.
//! Elsewhere a wide entry would put ordinary objects at risk, so there each built-in policy has its
//! own, and rules share one only if they select the same objects. The quota has one for each such
//! resource and its `/scale`, as their filters differ.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use admitd_core::admission::hook::{Hook, Phase, Scope};
use admitd_core::admission::review::Operation;
use admitd_core::k8s::core::NAME_LABEL;
use admitd_core::k8s::selector::{Requirement, Selector};

use super::active::ActivePolicy;
use super::conditions;
use crate::policy::Mode;

const TIMEOUT_SECONDS: i32 = 10;
const EARLY_CHECK_TIMEOUT_SECONDS: i32 = 3;

/// One entry of a webhook configuration.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Its name, which is also the last part of its [path](Self::path).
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
    /// How long the API server waits for it.
    pub timeout_seconds: i32,
}

impl Entry {
    /// Its URL path, without a token.
    pub fn path(&self) -> String {
        format!("/{}/{}", self.phase.as_str(), self.name)
    }
}

/// A resource or subresource in an [`Entry`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EntryRule {
    pub group: String,
    pub versions: &'static [&'static str],
    /// `plural` or `plural/subresource`.
    pub resource: String,
    pub operations: BTreeSet<Operation>,
}

/// A hook of a built-in policy, whether that is on or off.
pub(super) struct BuiltinHook {
    pub policy: Arc<str>,
    pub hook: Hook,
}

/// What tells entries apart.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct EntryKey {
    pub phase: Phase,
    pub name: String,
}

/// A hook in an entry.
pub(super) struct Member<'a> {
    /// The index of its policy among the active ones.
    pub policy: usize,
    mode: Mode,
    hook: &'a Hook,
}

/// The hooks of each entry. The entries of built-in policies that are off are there, and empty:
/// another replica may turn one on a moment earlier.
pub(super) type Groups<'a> = BTreeMap<EntryKey, Vec<Member<'a>>>;

pub(super) fn group<'a>(active: &'a [ActivePolicy], builtin_hooks: &[BuiltinHook]) -> Groups<'a> {
    let mut groups = Groups::new();
    for builtin in builtin_hooks {
        groups.insert(entry_key(&builtin.policy, &builtin.hook, builtin_hooks), Vec::new());
    }
    for (index, policy) in active.iter().enumerate() {
        for hook in &policy.hooks {
            let key = entry_key(&policy.id, hook, builtin_hooks);
            let member = Member {
                policy: index,
                mode: policy.mode,
                hook,
            };
            groups.entry(key).or_default().push(member);
        }
    }
    groups
}

/// The entry that a hook of `policy` goes into.
fn entry_key(policy: &str, hook: &Hook, builtin_hooks: &[BuiltinHook]) -> EntryKey {
    let resource = &hook.resource;
    let guards = || {
        let hooks = builtin_hooks.iter().map(|builtin| &builtin.hook);
        hooks.filter(|own| own.is_on_known_custom_resource() && own.resource == *resource)
    };
    let is_open_mutator = |hook: &Hook| hook.phase == Phase::Mutate && hook.fail_open;
    let would_close_mutators = hook.known.is_none() && hook.phase == Phase::Mutate && guards().any(is_open_mutator);
    let name = if let Some(own) = hook.own_entry {
        format!("{policy}.{own}")
    } else if hook.reserves && !hook.is_on_known_custom_resource() {
        match hook.subresource {
            "" => format!("{policy}.{resource}"),
            subresource => format!("{policy}.{subresource}.{resource}"),
        }
    } else if hook.is_on_known_custom_resource() && hook.fail_open && hook.phase == Phase::Validate {
        format!("{policy}.{resource}")
    } else if guards().next().is_some() && !would_close_mutators {
        resource.to_string()
    } else if hook.known.is_some() {
        policy.to_owned()
    } else {
        format!("rules-{:08x}.{resource}", fingerprint(&hook.scope))
    };
    EntryKey {
        phase: hook.phase,
        name,
    }
}

/// An entry for each group that has hooks. The API server calls mutating entries in their order, and those of
/// rules come first, as rules do within one call.
pub(super) fn build(groups: &Groups) -> Vec<Entry> {
    let mut groups: Vec<_> = groups.iter().filter(|(_, members)| !members.is_empty()).collect();
    let has_builtin = |members: &[Member]| members.iter().any(|member| member.hook.known.is_some());
    groups.sort_by_key(|(key, members)| key.phase == Phase::Validate || has_builtin(members));
    groups.into_iter().map(|(key, members)| entry(key, members)).collect()
}

fn entry(key: &EntryKey, members: &[Member]) -> Entry {
    let mut hooks = Vec::new();
    let mut enforced = Vec::new();
    for member in members {
        hooks.push(member.hook);
        if member.mode == Mode::Enforce {
            enforced.push(member.hook);
        }
    }
    Entry {
        name: key.name.clone(),
        phase: key.phase,
        rules: rules(&hooks),
        namespace_selector: unanimous(hooks.iter().map(|hook| namespace_selector(&hook.scope))),
        object_selector: unanimous(hooks.iter().map(|hook| hook.scope.object_selector.clone())),
        conditions: conditions::for_any_of(&hooks),
        fail_open: enforced.iter().all(|hook| hook.fail_open),
        reserves: enforced.iter().any(|hook| hook.reserves),
        timeout_seconds: if hooks.iter().all(|hook| hook.is_early_check) {
            EARLY_CHECK_TIMEOUT_SECONDS
        } else {
            TIMEOUT_SECONDS
        },
    }
}

/// A rule for each resource and subresource, with the operations of all its hooks.
fn rules(hooks: &[&Hook]) -> Vec<EntryRule> {
    let versions = match hooks.iter().find_map(|hook| hook.known) {
        Some(resource) => resource.versions,
        None => &["*"],
    };
    let mut rules = BTreeMap::new();
    for hook in hooks {
        let key = (&hook.resource, hook.subresource);
        let rule = rules.entry(key).or_insert_with(|| EntryRule {
            group: hook.resource.group.clone(),
            versions,
            resource: resource_path(hook),
            operations: BTreeSet::new(),
        });
        rule.operations.extend(&hook.operations);
    }
    rules.into_values().collect()
}

fn resource_path(hook: &Hook) -> String {
    let plural = &hook.resource.plural;
    match hook.subresource {
        "" => plural.clone(),
        subresource => format!("{plural}/{subresource}"),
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
        let not_exempt = Requirement::new(NAME_LABEL, "NotIn", scope.exempt_namespaces.clone());
        selector.match_expressions.push(not_exempt);
    }
    selector
}

/// FNV-1a of what a scope selects. Replicas of different releases must agree on it.
fn fingerprint(scope: &Scope) -> u32 {
    let namespaces: Vec<&str> = scope.namespaces.iter().map(|pattern| pattern.as_str()).collect();
    let text = serde_json::json!([namespaces, scope.namespace_selector, scope.object_selector]).to_string();
    let mut hash: u32 = 0x811c_9dc5;
    for byte in text.bytes() {
        hash ^= u32::from(byte);
        hash = hash.wrapping_mul(0x0100_0193);
    }
    hash
}
