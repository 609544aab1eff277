//! The conditions on ResourceClaims. A claim for any other device, such as a network card, never waits for admitd.

use admitd_quota::workload::kinds::resource_claim::PROTECTION;
use serde_json::json;

use super::{MatchConditions, field, matches_any};

/// The claim of a Pod adds nothing until it is allocated.
pub const HAS_NO_POD: &str = "!object.metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false) && o.apiVersion == 'v1' && o.kind == 'Pod')";

/// Whether a write to the status allocates the claim, or reserves it for one more Pod.
pub const GETS_DEVICES_OR_PODS: &str = "object.?status.?allocation != oldObject.?status.?allocation \
    || size(object.?status.?reservedFor.orValue([])) > size(oldObject.?status.?reservedFor.orValue([]))";

/// Whether a claim or a template that has its devices under `spec` asks for GPUs.
pub fn asks_for_gpus(conditions: &MatchConditions, spec: &str) -> String {
    requests_gpus(conditions, "object", spec)
}

fn requests_gpus(conditions: &MatchConditions, object: &str, spec: &str) -> String {
    let is_gpu = matches_any("d.?deviceClassName.orValue('')", &conditions.classes());
    let requests = field(object, &format!("{spec}.devices.requests"), "[]");
    // In v1beta1 the request itself names the class.
    format!("{requests}.exists(r, ([r, r.?exactly.orValue({{}})] + r.?firstAvailable.orValue([])).exists(d, {is_gpu}))")
}

/// Whether `claim` is allocated, and has devices of a GPU driver or asks for a class of GPUs.
pub fn has_gpus(conditions: &MatchConditions, claim: &str) -> String {
    let devices = field(claim, "status.allocation.devices.results", "[]");
    let drivers = json!(conditions.discovered.classes.drivers);
    format!(
        "size({devices}) > 0 && ({devices}.exists(d, d.driver in {drivers}) || {})",
        requests_gpus(conditions, claim, "spec")
    )
}

/// Whether a write takes the finalizer or an owner off a claim, or deletes a claim that lacks the finalizer.
pub fn loses_protection() -> String {
    let is_protected = |claim| format!("('{PROTECTION}' in {})", field(claim, "metadata.finalizers", "[]"));
    format!(
        "request.operation == 'DELETE' ? !{old} : {old} && !{} \
         || has(oldObject.metadata.ownerReferences) && object.metadata.?ownerReferences != oldObject.metadata.?ownerReferences",
        is_protected("object"),
        old = is_protected("oldObject")
    )
}
