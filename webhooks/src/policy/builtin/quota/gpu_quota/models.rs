//! The setting `models`.

use std::collections::BTreeMap;

use admitd_core::k8s::json::child_path;
use admitd_core::k8s::names::{is_dns_subdomain, is_label_key, is_label_value};
use admitd_core::k8s::object::Labels;
use admitd_core::k8s::quantity::Quantity;
use admitd_quota::api::budget::Prices;
use admitd_quota::requests::model::{GpuModel, MAX_MODELS};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::settings::ConfigError;

/// No GPU has less, so a smaller size has lost its unit.
const LEAST_MEMORY: u64 = 1 << 20;

/// A model of GPU. Without resource and deviceClass, it is a whole one of NVIDIA's.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct ModelSettings {
    /// The labels of the nodes that have it.
    #[serde(default)]
    node_labels: Labels,
    /// The container resource that asks for it.
    resource: Option<String>,
    /// The DRA device class that asks for it.
    device_class: Option<String>,
    /// The model's memory, such as 80Gi. Default: vramPerDeviceGiB.
    memory: Option<Quantity>,
    /// The price of an hour, for usage reports and budgets.
    hourly_cost: Option<f64>,
}

pub(super) type Models = BTreeMap<String, ModelSettings>;

pub(super) fn check(models: &Models) -> Result<(), ConfigError> {
    if models.len() > MAX_MODELS {
        return Err(ConfigError::new("models", format!("there may be {MAX_MODELS} at most")));
    }
    for (name, model) in models {
        let path = child_path("models", name);
        if name.is_empty() || !is_label_value(name) {
            return Err(ConfigError::new(
                path,
                "a model's name must be fit for a label's value, such as h100",
            ));
        }
        model.check().map_err(|error| error.below(&path))?;
    }
    Ok(())
}

pub(super) fn build(models: &Models) -> Vec<GpuModel> {
    let build = |(name, model): (&String, &ModelSettings)| GpuModel {
        name: name.as_str().into(),
        node_labels: model.node_labels.clone(),
        resource: model.resource.clone(),
        device_class: model.device_class.clone(),
        memory_bytes: model.memory.as_ref().map(Quantity::ceiling),
        has_price: model.hourly_cost.is_some(),
    };
    models.iter().take(MAX_MODELS).map(build).collect()
}

pub(super) fn prices(models: &Models) -> Prices {
    let price = |(name, model): (&String, &ModelSettings)| Some((name.clone(), model.hourly_cost?.into()));
    models.iter().filter_map(price).collect()
}

impl ModelSettings {
    fn check(&self) -> Result<(), ConfigError> {
        let is_label = |(key, value): (&String, &String)| is_label_key(key) && is_label_value(value);
        let is_resource = |name: &String| name.contains('/') && is_label_key(name);
        let fault = if self.node_labels.is_empty() && self.resource.is_none() && self.device_class.is_none() {
            ("", "give nodeLabels, resource or deviceClass")
        } else if !self.node_labels.iter().all(is_label) {
            ("nodeLabels", "no node could have these labels")
        } else if !self.resource.iter().all(is_resource) {
            ("resource", "expected a name such as nvidia.com/mig-1g.10gb")
        } else if !self.device_class.as_deref().is_none_or(is_dns_subdomain) {
            ("deviceClass", "expected a name such as gpu.nvidia.com")
        } else if self
            .memory
            .as_ref()
            .is_some_and(|memory| memory.ceiling() < LEAST_MEMORY)
        {
            ("memory", "expected a size with its unit, such as 80Gi")
        } else if self.hourly_cost.is_some_and(|cost| cost < 0.0) {
            ("hourlyCost", "expected 0 or more")
        } else {
            return Ok(());
        };
        Err(ConfigError::new(fault.0, fault.1))
    }
}
