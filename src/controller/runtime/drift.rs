//! Whether a stored object differs from what we would apply.

use admitd_webhooks::k8s::json::{get, slot};
use serde_json::Value;

/// Whether applying `wanted` as `manager` would change nothing: all of it is there, and the
/// manager holds nothing else, which an apply would remove.
pub fn is_applied(wanted: &Value, stored: &Value, manager: &str) -> bool {
    let mut managers = stored["metadata"]["managedFields"].as_array().into_iter().flatten();
    let is_ours =
        |entry: &&Value| entry["manager"] == manager && entry["operation"] == "Apply" && entry["subresource"].is_null();
    let held = managers.find(is_ours).map_or(&Value::Null, |entry| &entry["fieldsV1"]);
    is_within(wanted, stored, held) && holds_only(held, wanted)
}

/// The API server adds defaults and drops what is empty. An atomic list must have the same items.
/// One that is merged by key, as our `fieldsV1` set `held` shows, may have others' items among ours.
fn is_within(wanted: &Value, stored: &Value, held: &Value) -> bool {
    match (wanted, stored) {
        (Value::Object(fields), Value::Object(_) | Value::Null) => fields
            .iter()
            .all(|(key, field)| is_within(field, &stored[key], &held[format!("f:{key}")])),
        (Value::Array(items), Value::Array(others)) => {
            let is_keyed = held
                .as_object()
                .is_some_and(|steps| steps.keys().any(|step| step.starts_with("k:")));
            if !is_keyed && items.len() != others.len() {
                return false;
            }
            let mut remaining = others.iter();
            items
                .iter()
                .all(|item| remaining.any(|other| is_within(item, other, &Value::Null)))
        }
        (Value::Array(items), Value::Null) => items.is_empty(),
        _ => wanted == stored,
    }
}

/// Walks a `fieldsV1` set, in which `f:` starts a field's name and `k:` a list item's key.
fn holds_only(held: &Value, wanted: &Value) -> bool {
    held.as_object()
        .into_iter()
        .flatten()
        .all(|(step, below)| match step.split_once(':') {
            Some(("f", field)) => wanted.get(field).is_some_and(|child| holds_only(below, child)),
            Some(("k", key)) => serde_json::from_str::<Value>(key).is_ok_and(|key| {
                let mut items = wanted.as_array().into_iter().flatten();
                // A key may include a default, such as a port's protocol.
                let has_key = |item: &Value| {
                    key.as_object()
                        .into_iter()
                        .flatten()
                        .all(|(k, v)| item.get(k).is_none_or(|own| own == v))
                };
                items.any(|item| has_key(item) && holds_only(below, item))
            }),
            _ => true,
        })
}

/// The merge patch that removes what stands at `paths` in `stored` but not in `wanted`.
/// An apply leaves what other managers wrote, such as the operator that an object was adopted from.
pub fn leftovers(wanted: &Value, stored: &Value, paths: &[&[&str]]) -> Option<Value> {
    let mut patch = Value::Null;
    for path in paths {
        match (get(wanted, path), get(stored, path)) {
            (None, Some(_)) => *slot(&mut patch, path) = Value::Null,
            (Some(own), Some(Value::Object(fields))) => {
                for key in fields.keys().filter(|key| own.get(key).is_none()) {
                    *slot(slot(&mut patch, path), &[key]) = Value::Null;
                }
            }
            _ => {}
        }
    }
    patch.is_object().then_some(patch)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn defaults_are_no_drift_but_a_field_that_we_gave_up_is() {
        let held = json!({"f:spec": {"f:ports": {r#"k:{"port":80,"protocol":"TCP"}"#: {".": {}, "f:port": {}, "f:name": {}}}}});
        let stored = json!({
            "metadata": {"managedFields": [{"manager": "us", "operation": "Apply", "fieldsV1": held}]},
            "spec": {"ip": "1", "ports": [{"port": 80, "name": "a", "protocol": "TCP"}]},
        });
        let with_port = |port| is_applied(&json!({"spec": {"ports": [port]}}), &stored, "us");
        assert!(with_port(json!({"port": 80, "name": "a"})));
        assert!(!with_port(json!({"port": 80, "name": "b"})));
        assert!(!with_port(json!({"port": 80})));
    }

    #[test]
    fn leftovers_are_extra_keys_and_whole_fields() {
        let (wanted, stored) = (
            json!({"data": {"a": 1}}),
            json!({"data": {"a": 1, "b": 2}, "list": [1], "other": 1}),
        );
        assert_eq!(
            leftovers(&wanted, &stored, &[&["data"], &["list"]]),
            Some(json!({"data": {"b": null}, "list": null}))
        );
        assert_eq!(leftovers(&stored, &stored, &[&["data"], &["list"]]), None);
    }
}
