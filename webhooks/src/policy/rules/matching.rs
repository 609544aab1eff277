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
        if let Some((index, bad)) = self
            .resources
            .iter()
            .enumerate()
            .find(|(_, name)| !is_dns_subdomain(name))
        {
            let message = format!(
                "{} is not a lower-case plural.group, such as deployments.apps",
                Quoted(bad)
            );
            return Err(ConfigError::new(format!("resources[{index}]"), message));
        }
        if self
            .operations
            .as_ref()
            .is_some_and(|given| given.is_empty() || given.contains(&Operation::Connect))
        {
            return Err(ConfigError::new(
                "operations",
                "give one or more of CREATE, UPDATE and DELETE",
            ));
        }
        let can_match = |pattern: &Pattern| match pattern.prefix() {
            Some(prefix) => is_dns_label(&format!("{prefix}a")),
            None => is_dns_label(pattern.as_str()),
        };
        if let Some(index) = self.namespaces.iter().position(|pattern| !can_match(pattern)) {
            return Err(ConfigError::new(
                format!("namespaces[{index}]"),
                "no namespace can have this name",
            ));
        }
        // One bad selector would make the API server refuse every webhook entry.
        for (key, selector) in [
            ("namespaceSelector", &self.namespace_selector),
            ("objectSelector", &self.object_selector),
        ] {
            if let Some((path, fault)) = selector.faults().into_iter().next() {
                return Err(ConfigError::new(path, fault).below(key));
            }
        }
        Ok(())
    }

    pub fn hooks(&self, phase: Phase) -> Vec<Hook> {
        let named = |namespace: &&str| self.namespaces.iter().any(|pattern| pattern.as_str() == *namespace);
        let scope = Scope {
            namespaces: self.namespaces.clone(),
            exempt_namespaces: SYSTEM_NAMESPACES
                .into_iter()
                .filter(|ns| !named(ns))
                .map(String::from)
                .collect(),
            namespace_selector: self.namespace_selector.clone(),
            object_selector: self.object_selector.clone(),
            conditions: Vec::new(),
        };
        let mut operations = self
            .operations
            .clone()
            .unwrap_or(vec![Operation::Create, Operation::Update]);
        operations.retain(|operation| phase == Phase::Validate || *operation != Operation::Delete);
        let hook = |name: &String| Hook {
            operations: operations.clone(),
            scope: scope.clone(),
            ..Hook::on(phase, ResourceName::from(name.as_str()))
        };
        self.resources
            .iter()
            .map(hook)
            .filter(|hook| !hook.operations.is_empty())
            .collect()
    }
}
