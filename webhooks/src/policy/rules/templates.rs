//! The kinds that `podTemplates` stands for, and where each keeps its templates.

use admitd_core::admission::review::Request;
use admitd_core::k8s::core::PODS;
use admitd_core::k8s::resource::Resource;
use admitd_quota::workload::kinds::table::TABLE;
use admitd_quota::workload::registry::service_kinds;
use serde_json::Value;

use crate::policy::Context;

/// Pods, and the kinds that have templates.
pub(super) fn resources() -> impl Iterator<Item = Resource> {
    let with_templates = TABLE.iter().filter(|row| !row.pods.is_empty());
    with_templates.map(|row| row.resource).chain([PODS])
}

/// The kinds that admitd knows to have a `/scale`, which writes `spec.replicas`.
pub fn scalable_resources() -> impl Iterator<Item = &'static Resource> {
    let services = service_kinds().iter().filter(|kind| kind.has_scale);
    let rows = TABLE.iter().filter(|row| row.has_scale);
    rows.map(|row| &row.resource)
        .chain(services.map(|kind| kind.source.resource))
}

pub(super) fn is_pod(request: &Request) -> bool {
    request.resource.group.is_empty() && request.resource.resource == PODS.plural
}

/// Whether the object is made from another's template, and is no Pod.
pub(super) fn is_link(cx: &Context) -> bool {
    let controller = cx.object.meta.controller();
    !is_pod(cx.request) && controller.is_some_and(|owner| resources().any(|own| owner.is_a(&own)))
}

/// The path and the JSON pointer of each Pod template in `object`.
pub fn pod_templates(group: &str, plural: &str, object: &Value) -> Vec<(String, String)> {
    let row = TABLE
        .iter()
        .find(|row| row.resource.group == group && row.resource.plural == plural);
    row.map(|row| row.templates_in(object)).unwrap_or_default()
}
