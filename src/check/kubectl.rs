//! What becomes of a stored object when a manifest is applied over it.

use admitd_core::k8s::core::LAST_APPLIED;
use admitd_core::k8s::json::get_str;
use admitd_core::k8s::object::Object;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value};

/// The object that admission sees when `manifest` is applied over `stored`.
pub fn apply(stored: &RawValue, manifest: Box<RawValue>) -> Box<RawValue> {
    let merged = three_way_merge(stored, &manifest).unwrap_or(manifest);
    with_status_of(stored, &merged).unwrap_or(merged)
}

/// Fields that others have set stay. `None` if kubectl does not manage `stored`.
fn three_way_merge(stored: &RawValue, manifest: &RawValue) -> Option<Box<RawValue>> {
    if !stored.get().contains(LAST_APPLIED) {
        return None;
    }
    let mut object: Value = serde_json::from_str(stored.get()).ok()?;
    let annotation = get_str(&object, &["metadata", "annotations", LAST_APPLIED])?;
    let last_applied: Value = serde_json::from_str(annotation).ok()?;
    let manifest: Value = serde_json::from_str(manifest.get()).ok()?;
    remove_dropped_fields(&mut object, &last_applied, &manifest);
    json_patch::merge(&mut object, &manifest);
    to_raw_value(&object).ok()
}

/// Removes from `object` what `last_applied` has and `manifest` lacks.
fn remove_dropped_fields(object: &mut Value, last_applied: &Value, manifest: &Value) {
    let Some(fields) = object.as_object_mut() else {
        return;
    };
    let Some(applied_fields) = last_applied.as_object() else {
        return;
    };
    for (key, before) in applied_fields {
        // kubectl always sends annotations, as it keeps its own note in them.
        let is_sent = manifest.get(key).is_some() || key == "annotations";
        if !is_sent {
            fields.remove(key);
        } else if let Some(field) = fields.get_mut(key) {
            remove_dropped_fields(field, before, &manifest[key]);
        }
    }
}

/// An update leaves the stored status as it is, whatever the manifest says.
fn with_status_of(stored: &RawValue, manifest: &RawValue) -> Option<Box<RawValue>> {
    let stored = Object::parse(stored.get()).ok()?;
    let status: Option<Value> = stored.status().ok()?;
    let status = status?;
    let mut object: Map<String, Value> = serde_json::from_str(manifest.get()).ok()?;
    object.insert("status".into(), status);
    to_raw_value(&object).ok()
}
