//! A CRD's pruning and defaults.

use admitd_core::k8s::json::child_path;
use admitd_webhooks::settings::ConfigError;
use serde_json::Value;

/// Every object has these, whatever its schema says.
const OWN_FIELDS: [&str; 3] = ["apiVersion", "kind", "metadata"];

pub fn complete(schema: &Value, object: &mut Value) {
    apply(schema, object, true, false);
}

/// `keeps_unknown` is what the list around `value` says, if it is an item.
fn apply(schema: &Value, value: &mut Value, is_resource: bool, keeps_unknown: bool) {
    let keeps_unknown = keeps_unknown || schema["x-kubernetes-preserve-unknown-fields"] == true;
    let is_resource = is_resource || schema["x-kubernetes-embedded-resource"] == true;
    match value {
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| apply(&schema["items"], item, false, keeps_unknown)),
        Value::Object(fields) => {
            for (key, property) in schema["properties"].as_object().into_iter().flatten() {
                if let Some(default) = property.get("default") {
                    fields.entry(key).or_insert_with(|| default.clone());
                }
            }
            fields.retain(|key, field| {
                let own = schema["properties"].get(key).or(schema.get("additionalProperties"));
                match own {
                    _ if is_resource && OWN_FIELDS.contains(&key.as_str()) => {}
                    Some(own) => apply(own, field, false, false),
                    None => return keeps_unknown,
                }
                true
            });
        }
        _ => {}
    }
}

/// The fields of an object that its schema lacks, and that the API server would drop or refuse. Its status may have any.
pub fn unknown_fields(schema: &Value, object: &Value) -> Vec<ConfigError> {
    let mut faults = Vec::new();
    let mut pending = vec![(String::new(), schema, object)];
    while let Some((path, schema, value)) = pending.pop() {
        let items = value.as_array().into_iter().flatten().enumerate();
        pending.extend(items.map(|(index, item)| (format!("{path}[{index}]"), &schema["items"], item)));
        let Some(known) = schema["properties"].as_object() else {
            continue;
        };
        for (key, field) in value.as_object().into_iter().flatten() {
            let own_path = child_path(&path, key);
            match known.get(key) {
                _ if path.is_empty() && (OWN_FIELDS.contains(&key.as_str()) || key == "status") => {}
                Some(own) => pending.push((own_path, own, field)),
                None => faults.push(ConfigError::unknown(
                    &own_path,
                    "field",
                    key,
                    known.keys().map(String::as_str),
                )),
            }
        }
    }
    faults
}
