//! The config that the Helm chart makes of a values file.

use admitd_core::k8s::json::{child_path, remove, slot};
use admitd_webhooks::settings::ConfigError;
use serde_json::{Value, json};

use crate::manifest;

const CHART_DEFAULTS: &str = include_str!("../../manifests/chart/values.yaml");
const QUOTA_POLICIES: [&str; 3] = ["gpu-quota", "gpu-quota-spec", "gpu-sharing"];
const CONFIG_KEYS: [&str; 8] = [
    "defaultMode",
    "modes",
    "policies",
    "reconcilers",
    "servingApi",
    "rules",
    "exceptions",
    "events",
];

/// A key that shows `document` to be the chart's values. No config has one of them.
pub fn key_of_values(document: &Value) -> Option<&'static str> {
    let mut keys = ["config", "multitenancy", "image"].into_iter();
    keys.find(|key| document.get(key).is_some())
}

/// Refuses what Helm would refuse. Values leave quotas off by default, so taking a config with a stray key for
/// them, or passing over a mistyped key, would turn the quotas off without a word.
pub fn check(given: &Value, key_of_values: &str) -> Result<(), ConfigError> {
    if let Some(key_of_config) = CONFIG_KEYS.iter().find(|key| given.get(key).is_some()) {
        let cause = format!(
            "this key is of the chart's values, and {key_of_config:?} is of a config; \
             check the indentation, or put the config under the key \"config\""
        );
        return Err(ConfigError::new(key_of_values, cause));
    }
    let mut defaults = chart_defaults();
    // Helm hands this to every chart.
    defaults["global"] = Value::Null;
    // A parent chart's `condition` reads this.
    defaults["enabled"] = true.into();
    check_keys("", given, &defaults)?;
    for section in ["multitenancy", "image"] {
        check_keys(section, &given[section], &defaults[section])?;
    }
    Ok(())
}

/// Each key of `given` must be one of `defaults`, and a map or a switch there must be one here.
fn check_keys(path: &str, given: &Value, defaults: &Value) -> Result<(), ConfigError> {
    let (Some(given), Some(defaults)) = (given.as_object(), defaults.as_object()) else {
        return Ok(());
    };
    for (key, value) in given {
        let path = child_path(path, key);
        let expected = match defaults.get(key) {
            None => {
                return Err(ConfigError::unknown(
                    &path,
                    "key",
                    key,
                    defaults.keys().map(String::as_str),
                ));
            }
            Some(Value::Object(_)) if !value.is_object() && !value.is_null() => "a map",
            Some(Value::Bool(_)) if !value.is_boolean() && !value.is_null() => "true or false",
            Some(_) => continue,
        };
        return Err(ConfigError::new(
            path,
            format!("expected {expected}, as in the chart's values"),
        ));
    }
    Ok(())
}

fn chart_defaults() -> Value {
    manifest::built_in(CHART_DEFAULTS)
}

pub fn config_of(given: &Value) -> Value {
    let mut values = chart_defaults();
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
