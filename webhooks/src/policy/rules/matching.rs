//! The `match` of a rule.

use admitd_core::admission::hook::{Hook, Phase, Scope};
use admitd_core::admission::review::{Operation, Request};
use admitd_core::k8s::core::PODS;
use admitd_core::k8s::names::Pattern;
use admitd_core::k8s::resource::ResourceName;
use admitd_core::k8s::selector::Selector;
use admitd_core::k8s::well_known;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{resources, templates};
use crate::settings::{ConfigError, check_namespaces, check_selector};

/// The cluster needs these to run, so a rule applies in them only if it spells out their names.
const SYSTEM_NAMESPACES: [&str; 2] = ["kube-system", "kube-node-lease"];
const SCALE: &str = "scale";
/// Those that change the spec of a Pod, and send all of it.
const POD_SUBRESOURCES: [&str; 2] = ["ephemeralcontainers", "resize"];

/// Which requests a rule sees. All that is given must hold.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Match {
    /// Each as `plural.group`, or only `plural` in the core group. A subresource follows after a `/`.
    #[serde(default)]
    pub resources: Vec<String>,
    /// In place of resources: Pods, and each Pod template of the kinds that have some.
    #[serde(default)]
    pub pod_templates: bool,
    /// The default is CREATE and UPDATE, and for a subresource CONNECT too.
    operations: Option<Vec<Operation>>,
    /// A final `*` makes a prefix. The default is all.
    #[serde(default)]
    namespaces: Vec<Pattern>,
    /// Labels of the object's namespace.
    #[serde(default)]
    pub namespace_selector: Selector,
    /// Labels of the new or the old object.
    #[serde(default)]
    pub object_selector: Selector,
}

impl Match {
    pub fn check(&self) -> Result<(), ConfigError> {
        if self.resources.is_empty() != self.pod_templates {
            let cause = match self.pod_templates {
                true => "podTemplates stands in place of these; give only one of the two",
                false => "name at least one, as plural.group, or set podTemplates",
            };
            return Err(ConfigError::new("resources", cause));
        }
        for (index, entry) in self.resources.iter().enumerate() {
            if let Some(fault) = resources::fault(entry) {
                return Err(ConfigError::new(format!("resources[{index}]"), fault));
            }
        }
        if let Some(operations) = &self.operations
            && (operations.is_empty() || (operations.contains(&Operation::Connect) && !self.names_subresource()))
        {
            return Err(ConfigError::new(
                "operations",
                "give one or more of CREATE, UPDATE and DELETE",
            ));
        }
        check_namespaces(&self.namespaces)?;
        check_selector("namespaceSelector", &self.namespace_selector)?;
        check_selector("objectSelector", &self.object_selector)
    }

    pub fn has_own_operations(&self) -> bool {
        self.operations.is_some()
    }

    /// Whether it asks for updates, rather than getting them by default.
    pub fn names_updates(&self) -> bool {
        self.has_own_operations() || self.names_subresource()
    }

    fn names_subresource(&self) -> bool {
        self.resources.iter().any(|entry| entry.contains('/'))
    }

    pub fn needs_whole_object(&self) -> bool {
        self.pod_templates || !self.object_selector.is_empty()
    }

    /// Each resource that it names, with the subresource.
    fn named(&self) -> Vec<(ResourceName, &str)> {
        if self.pod_templates {
            return templates::resources().map(|resource| (resource.name(), "")).collect();
        }
        self.resources.iter().map(|entry| resources::split(entry)).collect()
    }

    fn names_itself(&self, group: &str, plural: &str) -> bool {
        let is_itself = |(own, subresource): &(ResourceName, &str)| {
            subresource.is_empty() && own.group == group && own.plural == plural
        };
        self.named().iter().any(is_itself)
    }

    /// Whether `hook` is on the `/scale` of a resource that the rule is about. A rule that names only the
    /// subresource gets the Scale as it is.
    pub fn judges_as_parent(&self, hook: &Hook) -> bool {
        hook.subresource == SCALE && self.names_itself(&hook.resource.group, &hook.resource.plural)
    }

    pub fn is_scale_of_own(&self, request: &Request) -> bool {
        request.sub_resource == SCALE && self.names_itself(&request.resource.group, &request.resource.resource)
    }

    pub fn mutating_hooks(&self) -> Vec<Hook> {
        let mut hooks = self.hooks(Phase::Mutate);
        for hook in &mut hooks {
            hook.operations
                .retain(|operation| matches!(operation, Operation::Create | Operation::Update));
        }
        hooks.retain(|hook| !hook.operations.is_empty() && !self.judges_as_parent(hook));
        hooks
    }

    /// With those on the subresources that would be a way around the rule.
    pub fn validating_hooks(&self, reads_replicas: bool) -> Vec<Hook> {
        let mut hooks = self.hooks(Phase::Validate);
        let is_updated = |hook: &&Hook| hook.subresource.is_empty() && hook.operations.contains(&Operation::Update);
        let mut further = Vec::new();
        for hook in hooks.iter().filter(is_updated) {
            if hook.resource == PODS.name() {
                further.extend(POD_SUBRESOURCES.map(|subresource| hook.clone().subresource(subresource)));
            } else if reads_replicas && self.may_have_scale(&hook.resource) {
                further.push(hook.clone().subresource(SCALE));
            }
        }
        hooks.append(&mut further);
        for hook in &mut hooks {
            // A Scale has no labels, so the rule looks at those of its object.
            if self.judges_as_parent(hook) {
                hook.scope.object_selector = Selector::default();
            }
        }
        hooks
    }

    fn may_have_scale(&self, resource: &ResourceName) -> bool {
        let is_unknown = !self.pod_templates && !well_known::is_known_group(&resource.group);
        is_unknown || templates::scalable_resources().any(|known| known.name() == *resource)
    }

    fn hooks(&self, phase: Phase) -> Vec<Hook> {
        let mut hooks = Vec::new();
        for (resource, subresource) in self.named() {
            let mut hook = Hook::on(phase, resource);
            if !subresource.is_empty() {
                // A few bytes for each reload.
                hook.subresource = subresource.to_owned().leak();
                hook.operations.push(Operation::Connect);
            }
            if let Some(operations) = &self.operations {
                hook.operations.clone_from(operations);
            }
            hook.scope = self.scope();
            hooks.push(hook);
        }
        hooks
    }

    fn scope(&self) -> Scope {
        let mut exempt_namespaces = Vec::new();
        for system in SYSTEM_NAMESPACES {
            let is_spelled_out = self.namespaces.iter().any(|pattern| pattern.as_str() == system);
            if !is_spelled_out {
                exempt_namespaces.push(system.to_owned());
            }
        }
        Scope {
            namespaces: self.namespaces.clone(),
            exempt_namespaces,
            namespace_selector: self.namespace_selector.clone(),
            object_selector: self.object_selector.clone(),
            conditions: Vec::new(),
        }
    }
}
