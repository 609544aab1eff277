//! What expressions see of a request, beside its objects.

use admitd_core::admission::review::Request;
use admitd_core::store::Namespace;
use serde_json::{Value, json};

use crate::cel::Reads;

pub(crate) const OBJECT: &str = "object";
pub(crate) const OLD_OBJECT: &str = "oldObject";
pub(crate) const REQUEST: &str = "request";
pub(crate) const NAMESPACE_OBJECT: &str = "namespaceObject";

pub(crate) fn request(request: &Request) -> Value {
    serde_json::to_value(request).unwrap_or_default()
}

/// `stored` is `None` if the namespace is not known.
pub(crate) fn namespace_object(name: &str, stored: Option<&Namespace>) -> Value {
    let unlisted = Namespace::unlisted(name);
    let Namespace { labels, annotations } = stored.unwrap_or(&unlisted);
    json!({"metadata": {"name": name, "labels": labels, "annotations": annotations}})
}

/// Whether an expression reads what only the Namespace itself can tell.
pub(crate) fn reads_namespace_metadata(reads: &Reads) -> bool {
    let touches = |field| reads.touches(&[NAMESPACE_OBJECT, "metadata", field]);
    touches("labels") || touches("annotations")
}

/// A message that an expression builds could quote what is in a Secret.
pub(crate) fn is_secret(request: &Request) -> bool {
    request.resource.group.is_empty() && request.resource.resource == "secrets"
}
