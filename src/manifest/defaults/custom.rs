//! A CRD's pruning and defaults.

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
