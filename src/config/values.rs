//! The config that the Helm chart makes of a values file.

use admitd_webhooks::k8s::json::{remove, slot};
use serde_json::{Value, json};

const CHART_DEFAULTS: &str = include_str!("../../manifests/chart/values.yaml");
const QUOTA_POLICIES: [&str; 3] = ["gpu-quota", "gpu-quota-spec", "gpu-sharing"];

/// No config has any of the chart's keys.
pub fn is_values_file(document: &Value) -> bool {
    ["config", "multitenancy", "image"]
        .iter()
        .any(|key| document.get(key).is_some())
}

pub fn config_of(given: &Value) -> Value {
    let mut values: Value = serde_saphyr::from_str(CHART_DEFAULTS).unwrap_or_default();
    json_patch::merge(&mut values, given);
    let mut config = values["config"].take();
    let multitenancy = &values["multitenancy"];
    if multitenancy["enabled"] != true {
        for id in QUOTA_POLICIES {
            *slot(&mut config, &["policies", id, "mode"]) = "off".into();
            remove(&mut config, &["policies", id, "modes"]);
        }
        *slot(&mut config, &["reconcilers", "gpu-quota-status", "enabled"]) = json!(false);
        if let Some(Value::Object(usage)) = config.pointer_mut("/reconcilers/gpu-usage") {
            usage.insert("enabled".into(), false.into());
        }
    }
    if let Some(policy) = multitenancy["podFailurePolicy"]
        .as_str()
        .filter(|policy| !policy.is_empty())
    {
        *slot(&mut config, &["policies", "gpu-quota", "podFailurePolicy"]) = policy.into();
    }
    config
}
