//! Which policies answer at which URL path.

use std::collections::HashMap;
use std::sync::Arc;

use admitd_core::admission::hook::Phase;

use super::active::ActivePolicy;
use super::entries::Groups;
use crate::policy::builtin;

/// The policies behind one URL path.
#[derive(Clone, Debug)]
pub struct Route {
    /// The path without its first `/`: a label from a closed set.
    pub name: Arc<str>,
    /// Whether it patches or validates.
    pub phase: Phase,
    /// Indexes of active policies, in order.
    pub(super) policies: Vec<usize>,
    /// For an entry: the indexes of the policies that other entries run.
    pub(super) elsewhere: Vec<usize>,
}

impl Route {
    /// The route to those of `active` for whose index `runs` holds.
    fn new(name: &str, phase: Phase, active: &[ActivePolicy], runs: impl Fn(usize) -> bool) -> Self {
        let policies = (0..active.len()).filter(|&index| runs(index)).collect();
        Self {
            name: name.into(),
            phase,
            policies,
            elsewhere: Vec::new(),
        }
    }
}

/// Every route of one engine.
pub(super) struct Routes {
    by_path: HashMap<String, Route>,
    mutate: Route,
    validate: Route,
}

impl Routes {
    /// A route for each phase as a whole, for each entry, and for each upstream path.
    pub fn new(active: &[ActivePolicy], groups: &Groups) -> Self {
        let everything = |phase: Phase| Route::new(phase.as_str(), phase, active, |_| true);
        let mut routes = Self {
            by_path: HashMap::new(),
            mutate: everything(Phase::Mutate),
            validate: everything(Phase::Validate),
        };
        routes.add(routes.mutate.clone());
        routes.add(routes.validate.clone());
        for (key, members) in groups {
            let name = format!("{}/{}", key.phase.as_str(), key.name);
            let is_member = |index| members.iter().any(|member| member.policy == index);
            let mut route = Route::new(&name, key.phase, active, is_member);
            route.elsewhere = (0..active.len()).filter(|&index| !is_member(index)).collect();
            routes.add(route);
        }
        for upstream in builtin::upstream_paths() {
            let runs = |index: usize| upstream.runs(&active[index].id);
            routes.add(Route::new(upstream.path, upstream.phase, active, runs));
        }
        routes
    }

    fn add(&mut self, route: Route) {
        self.by_path.insert(format!("/{}", route.name), route);
    }

    /// Adds the paths that only `earlier` has. They run the rules among `active`.
    pub fn inherit(&mut self, earlier: &Self, active: &[ActivePolicy]) {
        for (path, route) in &earlier.by_path {
            if !self.by_path.contains_key(path) {
                self.add(Route::new(&route.name, route.phase, active, |index| {
                    active[index].is_rule()
                }));
            }
        }
    }

    pub fn at(&self, path: &str) -> Option<&Route> {
        self.by_path.get(path)
    }

    pub fn everything(&self, phase: Phase) -> &Route {
        match phase {
            Phase::Mutate => &self.mutate,
            Phase::Validate => &self.validate,
        }
    }
}
