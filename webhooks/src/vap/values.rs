//! What the expressions of admission policies read.

use admitd_core::admission::review::{Operation, Sent};
use serde_json::{Value, json};

use super::matching::Attributes;
use crate::cel::Input;
use crate::policy::inputs::{self, NAMESPACE_OBJECT, OBJECT, OLD_OBJECT, REQUEST};

/// The inputs that are the same for every policy.
pub(super) struct Values {
    by_name: [(&'static str, Input); 4],
    pub null: Input,
}

impl Values {
    /// `own` inputs, and then these.
    pub fn after<'a>(&'a self, own: impl IntoIterator<Item = (&'a str, &'a Input)>) -> Vec<(&'a str, &'a Input)> {
        let shared = self.by_name.iter().map(|(name, value)| (*name, value));
        own.into_iter().chain(shared).collect()
    }

    pub fn set_object(&mut self, object: Value) {
        self.by_name[0] = (OBJECT, object.into());
    }

    pub fn of(attributes: &Attributes) -> Self {
        let Attributes { request, setting, .. } = attributes;
        let tree = |sent: &Option<Sent>| sent.as_ref()?.as_ref().ok()?.to_value().ok();
        let mut namespace = Value::Null;
        if attributes.is_namespaced() {
            namespace = inputs::namespace_object(&request.namespace, setting.namespace);
            without_empty(&mut namespace["metadata"]);
            namespace["spec"] = json!({"finalizers": ["kubernetes"]});
            namespace["status"] = json!({"phase": "Active"});
        }
        let mut described = inputs::request(request);
        described["uid"].take();
        if described["options"].is_null() {
            let kind = match request.operation {
                Operation::Create => "CreateOptions",
                Operation::Delete => "DeleteOptions",
                _ => "UpdateOptions",
            };
            described["options"] = json!({"apiVersion": "meta.k8s.io/v1", "kind": kind});
        }
        described["requestKind"] = described["kind"].clone();
        described["requestResource"] = described["resource"].clone();
        without_empty(&mut described["userInfo"]);
        without_empty(&mut described);
        let by_name = [
            (OBJECT, tree(&request.object).unwrap_or_default()),
            (OLD_OBJECT, tree(&request.old_object).unwrap_or_default()),
            (REQUEST, described),
            (NAMESPACE_OBJECT, namespace),
        ];
        Self {
            by_name: by_name.map(|(name, value)| (name, value.into())),
            null: Value::Null.into(),
        }
    }
}

/// Go leaves out the fields that are empty.
fn without_empty(value: &mut Value) {
    let is_empty = |field: &Value| match field {
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        other => other.is_null(),
    };
    if let Value::Object(fields) = value {
        fields.retain(|_, field| !is_empty(field));
    }
}
