//! What the engine must know of a guarded system, beside its policies.

use admitd_core::admission::hook::Phase;
use admitd_core::admission::review::Request;
use admitd_core::k8s::object::Object;
use admitd_core::k8s::resource::Resource;

/// The operators of one guarded system, as the engine meets them.
pub(crate) struct System {
    pub upstream_paths: &'static [UpstreamPath],
    pub probes: &'static [Probe],
    /// Those that bear on the policies, for judging without an API server.
    pub crd_defaults: &'static [CrdDefault],
}

/// A field that the API server fills in, where its parent exists.
pub struct CrdDefault {
    pub group: &'static str,
    pub kind: &'static str,
    pub parent: &'static [&'static str],
    pub field: &'static str,
    pub json: &'static str,
}

/// A webhook path of an operator that admitd replaces, so that its registration can be pointed here as it is.
pub(crate) struct UpstreamPath {
    /// Without its first `/`.
    pub path: &'static str,
    pub phase: Phase,
    /// The ids of the policies that it runs. `None` is all that apply, users' rules included.
    policies: Option<&'static [&'static str]>,
}

impl UpstreamPath {
    pub const fn mutating(path: &'static str, policies: &'static [&'static str]) -> Self {
        Self {
            path,
            phase: Phase::Mutate,
            policies: Some(policies),
        }
    }

    pub const fn validating(path: &'static str, policies: &'static [&'static str]) -> Self {
        Self {
            path,
            phase: Phase::Validate,
            policies: Some(policies),
        }
    }

    pub const fn validating_with_all(path: &'static str) -> Self {
        Self {
            path,
            phase: Phase::Validate,
            policies: None,
        }
    }

    /// Whether it runs the policy or rule `id`.
    pub fn runs(&self, id: &str) -> bool {
        self.policies.is_none_or(|ids| ids.contains(&id))
    }
}

/// A request that an operator makes for its own ends, and that no policy or rule may judge.
pub(crate) struct Probe {
    pub resource: Resource,
    /// Tells it from the other requests for `resource`.
    pub recognize: fn(&Request, &Object) -> bool,
    /// The `matchCondition` that keeps it from being sent at all.
    pub match_condition: fn() -> String,
}

impl Probe {
    pub fn matches(&self, request: &Request, object: &Object) -> bool {
        let recognize = self.recognize;
        request.resource.group == self.resource.group
            && request.resource.resource == self.resource.plural
            && recognize(request, object)
    }
}
