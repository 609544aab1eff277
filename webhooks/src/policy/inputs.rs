//! What expressions see of a request, beside its objects.

use serde_json::{Value, json};

use crate::admission::review::Request;
use crate::view::Namespace;

pub(super) const OBJECT: &str = "object";
pub(super) const OLD_OBJECT: &str = "oldObject";
pub(super) const REQUEST: &str = "request";
pub(super) const NAMESPACE_OBJECT: &str = "namespaceObject";

pub(super) fn request(request: &Request) -> Value {
    serde_json::to_value(request).unwrap_or_default()
}

/// `stored` is `None` if the namespace is not known.
pub(super) fn namespace_object(name: &str, stored: Option<&Namespace>) -> Value {
    let unlisted = Namespace::unlisted(name);
    let Namespace { labels, annotations } = stored.unwrap_or(&unlisted);
    json!({"metadata": {"name": name, "labels": labels, "annotations": annotations}})
}

/// A message that an expression builds could quote what is in a Secret.
pub(super) fn is_secret(request: &Request) -> bool {
    request.resource.group.is_empty() && request.resource.resource == "secrets"
}
