//! What the API server does to an object before admission sees it: conversions, pruning and defaults.

mod built_in;
mod custom;

use admitd_core::k8s::json::get_mut;
use admitd_webhooks::policy::builtin::crd_defaults;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::Kinds;
use super::identity::Identity;

/// `None` if nothing is known of its kind.
pub fn completed(identity: &Identity, json: &RawValue, kinds: &Kinds) -> Option<Box<RawValue>> {
    let Identity {
        group, version, kind, ..
    } = identity;
    let schema = kinds.schema(group, version, kind);
    let is_built_in = built_in::has_group(group);
    // Without its CRD, only the few defaults that the policies read are known.
    let mut known = crd_defaults(group, kind).peekable();
    if schema.is_none() && !is_built_in && known.peek().is_none() {
        return None;
    }
    let mut object: Value = serde_json::from_str(json.get()).ok()?;
    if is_built_in {
        built_in::complete(identity, &mut object);
    } else if let Some(schema) = schema {
        custom::complete(schema, &mut object);
    }
    for default in known {
        if let Some(Value::Object(fields)) = get_mut(&mut object, default.parent) {
            fields
                .entry(default.field)
                .or_insert(serde_json::from_str(default.json).unwrap_or_default());
        }
    }
    to_raw_value(&object).ok()
}
