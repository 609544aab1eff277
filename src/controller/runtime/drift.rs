//! Whether a stored object differs from what we would apply.

use admitd_core::k8s::json::{get, slot};
use serde_json::{Map, Value};

/// Whether applying `wanted` as `manager` would change nothing: all of it is there, and the
/// manager holds nothing else, which an apply would remove.
pub fn is_applied(wanted: &Value, stored: &Value, manager: &str) -> bool {
    let managed = managed_fields(stored, manager);
    is_within(wanted, stored, managed) && manages_only(managed, wanted)
}

/// The `fieldsV1` set of what `manager` has applied; null if there is none.
fn managed_fields<'a>(stored: &'a Value, manager: &str) -> &'a Value {
    for entry in items_of(&stored["metadata"]["managedFields"]) {
        if entry["manager"] == manager && entry["operation"] == "Apply" && entry["subresource"].is_null() {
            return &entry["fieldsV1"];
        }
    }
    &Value::Null
}

fn items_of(list: &Value) -> &[Value] {
    match list {
        Value::Array(items) => items,
        _ => &[],
    }
}

/// Whether `stored` has all of `wanted`. The API server adds defaults and drops what is empty.
fn is_within(wanted: &Value, stored: &Value, managed: &Value) -> bool {
    match (wanted, stored) {
        (Value::Object(fields), Value::Object(_) | Value::Null) => fields
            .iter()
            .all(|(key, field)| is_within(field, &stored[key], &managed[format!("f:{key}")])),
        (Value::Array(wanted), Value::Array(stored)) => is_list_within(wanted, stored, managed),
        (Value::Array(wanted), Value::Null) => wanted.is_empty(),
        _ => wanted == stored,
    }
}

/// An atomic list must have the same items. One that is merged by key may have others' items among ours.
fn is_list_within(wanted: &[Value], stored: &[Value], managed: &Value) -> bool {
    let is_merged_by_key = match managed {
        Value::Object(steps) => steps.keys().any(|step| step.starts_with("k:")),
        _ => false,
    };
    if !is_merged_by_key && wanted.len() != stored.len() {
        return false;
    }
    // Each search goes on from where the last one ended, so the order counts.
    let mut remaining = stored.iter();
    for item in wanted {
        if !remaining.any(|candidate| is_within(item, candidate, &Value::Null)) {
            return false;
        }
    }
    true
}

/// Whether `wanted` has every field of a `fieldsV1` set. In that, `f:` starts a field's name and
/// `k:` a list item's key.
fn manages_only(managed: &Value, wanted: &Value) -> bool {
    let Value::Object(steps) = managed else {
        return true;
    };
    steps.iter().all(|(step, below)| match step.split_once(':') {
        Some(("f", field)) => wanted.get(field).is_some_and(|child| manages_only(below, child)),
        Some(("k", key)) => has_item(wanted, key, below),
        _ => true,
    })
}

/// Whether `list` has an item with this key, which is JSON, and with every `managed` field.
fn has_item(list: &Value, key: &str, managed: &Value) -> bool {
    let Ok(key) = serde_json::from_str::<Map<String, Value>>(key) else {
        return false;
    };
    items_of(list)
        .iter()
        .any(|item| has_key(item, &key) && manages_only(managed, item))
}

/// A key may include a default that the item leaves out, such as a port's protocol.
fn has_key(item: &Value, key: &Map<String, Value>) -> bool {
    key.iter()
        .all(|(field, value)| item.get(field).is_none_or(|own| own == value))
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
    if patch.is_null() { None } else { Some(patch) }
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
        let wanted = json!({"data": {"a": 1}});
        let stored = json!({"data": {"a": 1, "b": 2}, "list": [1], "other": 1});
        assert_eq!(
            leftovers(&wanted, &stored, &[&["data"], &["list"]]),
            Some(json!({"data": {"b": null}, "list": null}))
        );
        assert_eq!(leftovers(&stored, &stored, &[&["data"], &["list"]]), None);
    }
}
