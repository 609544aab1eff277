//! One config, ready to judge requests. The server, `check` and `audit` all go through here.

mod aliases;
mod answer;
mod entries;
mod evaluate;
#[doc(hidden)]
pub mod verdict;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

pub use entries::{Entry, EntryRule};
pub use evaluate::Surroundings;

use crate::admission::hook::{Hook, Phase};
use crate::config::{Config, Configured};
use crate::k8s::resource::{Resource, ResourceName};
use crate::policy::Mode;
use crate::quota::view::ViewSpec;
use crate::view::Contents;

/// The policies that are on, and all that is derived from their declarations.
pub struct Engine {
    config: Config,
    own_namespace: String,
    active: Vec<Active>,
    view_spec: ViewSpec,
    contents: Contents,
    entries: Vec<Entry>,
    routes: HashMap<String, Route>,
    everything: [Route; 2],
    guarded: Vec<(ResourceName, Arc<str>)>,
}

/// A policy that is not off.
struct Active {
    configured: Configured,
    hooks: Vec<Hook>,
}

impl Active {
    fn is_rule(&self) -> bool {
        self.hooks.iter().all(|hook| hook.known.is_none())
    }
}

/// The policies behind one URL path.
#[derive(Clone, Debug)]
pub struct Route {
    /// The path without its first `/`: a label from a closed set.
    pub name: Arc<str>,
    /// Whether it patches or validates.
    pub phase: Phase,
    /// Indexes of active policies, in the order in which they run.
    policies: Vec<usize>,
}

impl Engine {
    /// Prepares `config` for a server that runs in `own_namespace`.
    pub fn new(config: Config, own_namespace: &str) -> Self {
        let mut active = Vec::new();
        let mut view_spec = ViewSpec::default();
        let mut builtin_hooks = Vec::new();
        for configured in &config.policies {
            let mut declaration = configured.policy.declare();
            declaration
                .hooks
                .iter_mut()
                .for_each(|hook| exempt(hook, own_namespace));
            let builtin = declaration.hooks.iter().filter(|hook| hook.known.is_some());
            builtin_hooks.extend(builtin.map(|hook| (configured.id.clone(), hook.clone())));
            if configured.mode != Mode::Off {
                let charges = configured
                    .policy
                    .charges()
                    .or(declaration.tariff.as_ref().map(Into::into));
                view_spec.extend(declaration.sources, charges);
                active.push(Active {
                    configured: configured.clone(),
                    hooks: declaration.hooks,
                });
            }
        }
        let plan = entries::plan(&active, &builtin_hooks);
        let route = |name: &str, phase, mut policies: Vec<usize>| {
            // A rule's defaults may be what a built-in policy acts on. Were they filled in
            // afterwards, a second pass would change the object again.
            policies.sort_by_key(|&index| (phase == Phase::Mutate && !active[index].is_rule(), index));
            Route {
                name: name.into(),
                phase,
                policies,
            }
        };
        let all = || (0..active.len()).collect::<Vec<_>>();
        let everything = [Phase::Mutate, Phase::Validate].map(|phase| route(phase.as_str(), phase, all()));

        let mut routes = everything.to_vec();
        for ((phase, entry), policies) in plan.policies {
            routes.push(route(&format!("{}/{entry}", phase.as_str()), phase, policies));
        }
        for alias in aliases::ALL {
            let runs = |&index: &usize| {
                alias
                    .policies
                    .is_none_or(|ids| ids.contains(&&*active[index].configured.id))
            };
            routes.push(route(
                alias.path,
                alias.phase(),
                all().into_iter().filter(runs).collect(),
            ));
        }
        let routes = routes
            .into_iter()
            .map(|route| (format!("/{}", route.name), route))
            .collect();
        let guarded: BTreeSet<_> = active
            .iter()
            .flat_map(|active| &active.hooks)
            .map(|hook| &hook.resource)
            .collect();
        let guarded = guarded
            .into_iter()
            .map(|name| (name.clone(), name.to_string().into()))
            .collect();
        Self {
            config,
            guarded,
            own_namespace: own_namespace.into(),
            active,
            contents: Contents::from(&view_spec),
            view_spec,
            entries: plan.entries,
            routes,
            everything,
        }
    }

    /// Keeps answering on the paths that `earlier` had. The API server calls them until it sees
    /// the new registration, and a failed call would fail a write. They run the rules that apply now.
    pub fn succeeding(mut self, earlier: &Self) -> Self {
        for (path, route) in &earlier.routes {
            let policies = self.everything(route.phase).policies.iter().copied();
            let policies = policies.filter(|&index| self.active[index].is_rule()).collect();
            self.routes.entry(path.clone()).or_insert(Route {
                policies,
                ..route.clone()
            });
        }
        self
    }

    /// The config that it was made from.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// What the view must hold.
    #[doc(hidden)]
    pub fn view_spec(&self) -> &ViewSpec {
        &self.view_spec
    }

    /// What the view must hold, as far as release 0.1 describes it.
    pub fn contents(&self) -> &Contents {
        &self.contents
    }

    /// The entries of the two webhook configurations.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Every hook of every policy that is on, with the policy's id.
    pub fn hooks(&self) -> impl Iterator<Item = (&str, &Hook)> {
        self.active
            .iter()
            .flat_map(|active| active.hooks.iter().map(|hook| (&*active.configured.id, hook)))
    }

    /// Every resource that a built-in policy that is on guards or reads.
    pub fn known_resources(&self) -> impl Iterator<Item = Resource> {
        let read = self.view_spec.sources.iter().map(|source| *source.resource);
        self.hooks().filter_map(|(_, hook)| hook.known).chain(read)
    }

    /// The name of a resource, if a policy that is on guards it.
    pub fn guarded(&self, group: &str, plural: &str) -> Option<&Arc<str>> {
        self.guarded
            .iter()
            .find(|(name, _)| name.plural == plural && name.group == group)
            .map(|(_, text)| text)
    }

    /// The route at a URL path.
    pub fn route(&self, path: &str) -> Option<&Route> {
        self.routes.get(path)
    }

    /// The route that runs every policy of `phase`.
    pub fn everything(&self, phase: Phase) -> &Route {
        &self.everything[phase as usize]
    }
}

/// Keeps a hook away from what admitd and the cluster need in order to start.
fn exempt(hook: &mut Hook, own_namespace: &str) {
    let exempt = &mut hook.scope.exempt_namespaces;
    match hook.known {
        Some(resource) if resource.custom => return,
        Some(_) => exempt.extend([own_namespace.into(), "kube-system".into()]),
        None => exempt.push(own_namespace.into()),
    }
    exempt.sort();
    exempt.dedup();
}
