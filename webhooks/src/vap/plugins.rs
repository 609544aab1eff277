//! The fields that the API server's own admission plugins fill in from other objects, which are not known here.

use admitd_core::admission::review::{Operation, Request};
use serde_json::Value;

/// A resource, a field of its `spec`, and the field that names the object from which that one is filled in.
/// Without such a field, it is filled in from the cluster's default.
const FILLED_IN: [(&str, &str, Option<&str>); 4] = [
    ("pods", "priority", Some("priorityClassName")),
    ("pods", "preemptionPolicy", Some("priorityClassName")),
    ("pods", "overhead", Some("runtimeClassName")),
    ("persistentvolumeclaims", "storageClassName", None),
];

/// The fields of `spec` that the written object lacks, and that the API server would fill in.
pub(super) fn unknown_fields(request: &Request) -> Vec<&'static str> {
    let is_new = request.operation == Operation::Create && request.resource.group.is_empty();
    let mut fields = FILLED_IN.to_vec();
    fields.retain(|(resource, ..)| is_new && request.resource.resource == *resource);
    let Some(Ok(object)) = request.object.as_ref().filter(|_| !fields.is_empty()) else {
        return Vec::new();
    };
    let spec: Value = object.spec().unwrap_or_default();
    let is_stored = object.meta.version() != 0;
    fields.retain(|(_, field, naming)| match naming {
        _ if is_stored => false,
        Some(naming) => spec.get(naming).is_some(),
        None => spec.get(field).is_none(),
    });
    fields.into_iter().map(|(_, field, _)| field).collect()
}
