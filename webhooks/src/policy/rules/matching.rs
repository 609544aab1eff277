//! The `match` of a rule.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::admission::hook::{Hook, Phase, Scope};
use crate::admission::review::Operation;
use crate::k8s::names::{Pattern, is_dns_label, is_dns_subdomain};
use crate::k8s::resource::ResourceName;
use crate::k8s::selector::Selector;
use crate::k8s::text::Quoted;
use crate::policy::settings::ConfigError;

/// The cluster needs these to run, so a rule applies in them only if it spells out their names.
const SYSTEM_NAMESPACES: [&str; 2] = ["kube-system", "kube-node-lease"];

/// Which requests a rule sees. All that is given must hold.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Match {
    /// Each as `plural.group`, or only `plural` in the core group.
    resources: Vec<String>,
    /// The default is CREATE and UPDATE.
    operations: Option<Vec<Operation>>,
    /// A final `*` makes a prefix. The default is all.
    #[serde(default)]
    namespaces: Vec<Pattern>,
    /// Labels of the object's namespace.
    #[serde(default)]
    pub namespace_selector: Selector,
    /// Labels of the new or the old object.
    #[serde(default)]
    object_selector: Selector,
}

impl Match {
    pub fn check(&self) -> Result<(), ConfigError> {
        if self.resources.is_empty() {
            return Err(ConfigError::new("resources", "name at least one, as plural.group"));
        }
        for (index, name) in self.resources.iter().enumerate() {
            if !is_dns_subdomain(name) {
                let message = format!(
                    "{} is not a lower-case plural.group, such as deployments.apps",
                    Quoted(name)
                );
                return Err(ConfigError::new(format!("resources[{index}]"), message));
            }
        }
        if let Some(operations) = &self.operations
            && (operations.is_empty() || operations.contains(&Operation::Connect))
        {
            return Err(ConfigError::new(
                "operations",
                "give one or more of CREATE, UPDATE and DELETE",
            ));
        }
        for (index, pattern) in self.namespaces.iter().enumerate() {
            if !can_match_a_namespace(pattern) {
                let path = format!("namespaces[{index}]");
                return Err(ConfigError::new(path, "no namespace can have this name"));
            }
        }
        check_selector("namespaceSelector", &self.namespace_selector)?;
        check_selector("objectSelector", &self.object_selector)
    }

    /// A hook for each resource; none if `phase` has none of the operations.
    pub fn hooks(&self, phase: Phase) -> Vec<Hook> {
        let mut operations = match &self.operations {
            Some(given) => given.clone(),
            None => vec![Operation::Create, Operation::Update],
        };
        if phase == Phase::Mutate {
            operations.retain(|operation| *operation != Operation::Delete);
        }
        if operations.is_empty() {
            return Vec::new();
        }
        let mut hooks = Vec::new();
        for resource in &self.resources {
            let mut hook = Hook::on(phase, ResourceName::from(resource.as_str()));
            hook.operations = operations.clone();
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

fn can_match_a_namespace(pattern: &Pattern) -> bool {
    match pattern.prefix() {
        Some(prefix) => is_dns_label(&format!("{prefix}a")),
        None => is_dns_label(pattern.as_str()),
    }
}

/// One bad selector would make the API server refuse every webhook entry.
fn check_selector(key: &str, selector: &Selector) -> Result<(), ConfigError> {
    match selector.faults().into_iter().next() {
        Some((path, fault)) => Err(ConfigError::new(path, fault).below(key)),
        None => Ok(()),
    }
}
