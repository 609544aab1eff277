//! One config, ready to judge requests. The server, `check` and `audit` all go through here.

mod active;
mod answer;
pub mod case;
mod conditions;
mod draft;
mod entries;
mod evaluate;
mod parts;
mod routes;
pub mod verdict;

use std::collections::BTreeMap;
use std::sync::Arc;

use admitd_core::admission::hook::{Hook, Phase};
use admitd_core::k8s::resource::{Resource, ResourceName};
use admitd_core::store::{Feed, Namespace, Source};
use admitd_quota::usage::hardware::Discovered;

use self::active::ActivePolicy;
use self::entries::BuiltinHook;
pub use self::entries::{Entry, EntryRule};
pub use self::evaluate::{Caller, Part, Surroundings};
pub use self::parts::as_patched;
pub use self::routes::Route;
use self::routes::Routes;
use crate::config::{Config, Exception};
use crate::policy::Mode;
use crate::view::{View, ViewSpec};

/// The policies that are on, and all that is derived from their declarations.
pub struct Engine {
    config: Config,
    own_namespace: String,
    active: Vec<ActivePolicy>,
    view_spec: ViewSpec,
    has_rules: bool,
    /// It has a table for all that rules read, and nothing in them.
    rules_view: View,
    /// The view of a caller that is not authenticated.
    empty_view: View,

    entries: Vec<Entry>,
    builtin_hooks: Vec<BuiltinHook>,
    routes: Routes,
    /// Each resource that has a hook, with its name as text.
    guarded: BTreeMap<ResourceName, Arc<str>>,
}

impl Engine {
    /// Prepares `config` for a server that runs in `own_namespace`.
    pub fn new(config: Config, own_namespace: &str) -> Self {
        let mut active = Vec::new();
        let mut view_spec = ViewSpec::default();
        let mut rules_spec = ViewSpec::default();
        rules_spec.extend([Source::of::<Namespace>()], None);
        if config.exceptions.iter().any(Exception::reads_namespaces) {
            view_spec.extend([Source::of::<Namespace>()], None);
        }
        let mut builtin_hooks = Vec::new();
        for configured in &config.policies {
            let mut declaration = configured.declare();
            for hook in configured.policy.dormant_hooks() {
                let policy = configured.id.clone();
                builtin_hooks.push(BuiltinHook { policy, hook });
            }
            for hook in &mut declaration.hooks {
                exempt_vital_namespaces(hook, own_namespace);
                if hook.known.is_some() {
                    builtin_hooks.push(BuiltinHook {
                        policy: configured.id.clone(),
                        hook: hook.clone(),
                    });
                }
            }
            if configured.mode == Mode::Off {
                continue;
            }

            let policy = ActivePolicy {
                id: configured.id.clone(),
                mode: configured.mode,
                modes: configured.modes.clone(),
                policy: configured.policy.clone(),
                hooks: declaration.hooks,
            };
            if policy.is_rule() {
                rules_spec.extend(declaration.sources.clone(), None);
            }
            view_spec.extend(declaration.sources, declaration.charges);
            active.push(policy);
        }
        let mut rules_view = View::default();
        rules_view.declare(&rules_spec, |_| Feed::ByName);
        let groups = entries::group(&active, &builtin_hooks);
        Self {
            config,
            own_namespace: own_namespace.into(),
            entries: entries::build(&groups),
            routes: Routes::new(&active, &groups),
            guarded: guarded_resources(&active),
            has_rules: active.iter().any(ActivePolicy::is_rule),
            rules_view,
            empty_view: View::for_files(&view_spec),
            active,
            view_spec,
            builtin_hooks,
        }
    }

    /// Keeps answering on the paths that `earlier` had. The API server calls them until it sees
    /// the new registration, and a failed call would fail a write. They run the rules that apply now.
    pub fn succeeding(mut self, earlier: &Self) -> Self {
        self.routes.inherit(&earlier.routes, &self.active);
        self
    }

    /// The config that it was made from.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// What the view must hold.
    pub fn view_spec(&self) -> &ViewSpec {
        &self.view_spec
    }

    /// The entries of the two webhook configurations.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The same entries, with conditions that also know the ways to ask for a GPU that `discovered` has.
    pub fn entries_with(&self, discovered: &Discovered) -> Vec<Entry> {
        let mut active = self.active.clone();
        for policy in &mut active {
            let Some(hooks) = policy.policy.hooks_with(discovered) else {
                continue;
            };
            policy.hooks = hooks;
            policy
                .hooks
                .iter_mut()
                .for_each(|hook| exempt_vital_namespaces(hook, &self.own_namespace));
        }
        entries::build(&entries::group(&active, &self.builtin_hooks))
    }

    /// Whether `route` is an entry whose writes fail when admitd does not answer.
    pub fn fails_closed(&self, route: &Route) -> bool {
        let mut entries = self.entries.iter();
        entries.any(|entry| !entry.fail_open && entry.path()[1..] == *route.name)
    }

    /// Every hook of every policy that is on, with the policy's id.
    pub fn hooks(&self) -> impl Iterator<Item = (&str, &Hook)> {
        self.active
            .iter()
            .flat_map(|active| active.hooks.iter().map(|hook| (&*active.id, hook)))
    }

    /// Every resource that a built-in policy that is on guards or reads.
    pub fn known_resources(&self) -> impl Iterator<Item = Resource> {
        let read = self.view_spec.sources.iter().map(|source| *source.resource);
        self.hooks().filter_map(|(_, hook)| hook.known).chain(read)
    }

    /// The name of a resource, if a policy that is on guards it.
    pub fn guarded(&self, group: &str, plural: &str) -> Option<&Arc<str>> {
        for (name, text) in &self.guarded {
            if name.plural == plural && name.group == group {
                return Some(text);
            }
        }
        None
    }

    /// The route at a URL path.
    pub fn route(&self, path: &str) -> Option<&Route> {
        self.routes.at(path)
    }

    /// The route that runs every policy of `phase`.
    pub fn everything(&self, phase: Phase) -> &Route {
        self.routes.everything(phase)
    }
}

fn guarded_resources(active: &[ActivePolicy]) -> BTreeMap<ResourceName, Arc<str>> {
    let mut guarded = BTreeMap::new();
    for hook in active.iter().flat_map(|policy| &policy.hooks) {
        guarded.insert(hook.resource.clone(), hook.resource.to_string().into());
    }
    guarded
}

/// Keeps a hook away from what admitd and the cluster need in order to start.
fn exempt_vital_namespaces(hook: &mut Hook, own_namespace: &str) {
    if hook.is_on_known_custom_resource() {
        return;
    }
    let exempt = &mut hook.scope.exempt_namespaces;
    exempt.push(own_namespace.into());
    // A rule decides on kube-system itself.
    if hook.known.is_some() {
        exempt.push("kube-system".into());
    }
    exempt.sort();
    exempt.dedup();
}
