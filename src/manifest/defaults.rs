//! What the API server does to an object before admission sees it: conversions, pruning and defaults.

mod built_in;
mod conversion;
pub mod custom;
pub mod pod;
mod table;

use admitd_core::k8s::json::get_mut;
use admitd_webhooks::policy::builtin::crd_defaults;
use jiff::Timestamp;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

pub use self::built_in::has as is_built_in;
pub use self::table::{add_missing, each};
use super::Kinds;
use super::identity::Identity;

/// Stand in for what the API server makes up.
const UID: &str = "00000000-0000-4000-8000-000000000000";
const GENERATED_SUFFIX: &str = "xxxxx";
const LONGEST_GENERATE_NAME: usize = 58;

/// The object as the mutating phase gets it. `None` if nothing is known of its kind.
pub fn completed(identity: &Identity, json: &RawValue, kinds: &Kinds) -> Option<Box<RawValue>> {
    let has_known_defaults = crd_defaults(&identity.group, &identity.kind).next().is_some();
    if kinds.schema_of(identity).is_none() && !is_built_in(identity) && !has_known_defaults {
        return None;
    }
    let mut object: Value = serde_json::from_str(json.get()).ok()?;
    complete(identity, &mut object, kinds);
    to_raw_value(&object).ok()
}

pub fn complete(identity: &Identity, object: &mut Value, kinds: &Kinds) {
    if !object.is_object() {
        return;
    }
    if is_built_in(identity) {
        built_in::complete(identity, object);
    } else if let Some(schema) = kinds.schema_of(identity) {
        custom::complete(schema, object);
    }
    // Without its CRD, only the few defaults that the policies read are known.
    for default in crd_defaults(&identity.group, &identity.kind) {
        if let Some(Value::Object(fields)) = get_mut(object, default.parent) {
            fields
                .entry(default.field)
                .or_insert(serde_json::from_str(default.json).unwrap_or_default());
        }
    }
}

/// The object as the validating phase gets it, with the metadata and the status that the API server adds.
/// `old` is the object that it replaces.
pub fn prepared(identity: &Identity, json: &RawValue, old: Option<&RawValue>) -> Option<Box<RawValue>> {
    let mut object = serde_json::from_str(json.get()).ok().filter(Value::is_object)?;
    let old: Value = old
        .and_then(|old| serde_json::from_str(old.get()).ok())
        .unwrap_or_default();
    let prefix: String = identity.generate_name.chars().take(LONGEST_GENERATE_NAME).collect();
    let now = format!("{:.0}", Timestamp::now());
    let mut metadata = json!({"name": prefix + GENERATED_SUFFIX, "uid": UID, "creationTimestamp": now});
    for field in ["uid", "creationTimestamp", "resourceVersion"] {
        if let Some(kept) = old["metadata"].get(field) {
            metadata[field] = kept.clone();
        }
    }
    match old["metadata"]["generation"].as_i64() {
        Some(generation) => {
            metadata["generation"] = generation.saturating_add((old["spec"] != object["spec"]).into()).into()
        }
        None if !is_built_in(identity) => metadata["generation"] = 1.into(),
        None => {}
    }
    add_missing(&mut object, &json!({"metadata": metadata}));
    if is_built_in(identity) {
        built_in::prepare(identity, &mut object);
    }
    to_raw_value(&object).ok()
}
