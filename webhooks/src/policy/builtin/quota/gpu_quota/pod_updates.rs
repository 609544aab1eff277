//! The charge of a Pod or a ResourceClaim is judged when it is created, so no update may add to it.

use admitd_core::admission::violation::Violation;
use admitd_core::k8s::json::child_path;
use admitd_core::k8s::object::Object;
use admitd_core::store::Undecided;
use admitd_quota::requests::fractional;
use admitd_quota::usage::Usage;
use admitd_quota::workload::kind::{Role, WorkloadKind};
use admitd_quota::workload::kinds::resource_claim::ResourceClaim;
use admitd_quota::workload::owner_reference::ObjectId;

use crate::policy::Context;

pub(super) fn violations(cx: &Context, kind: &WorkloadKind, usage: &Usage) -> Result<Vec<Violation>, Undecided> {
    let Some(old) = cx.old else { return Ok(Vec::new()) };
    if matches!(kind.role, Role::Pod) {
        return Ok(changed_shares(old, cx.object));
    }
    let old = kind.source.project(old)?;
    let new = kind.source.project(cx.object)?;
    let (Some(old), Some(new)) = (old.downcast_ref::<ResourceClaim>(), new.downcast_ref::<ResourceClaim>()) else {
        return Ok(Vec::new());
    };
    if old.owner == new.owner && old.backs_requests == new.backs_requests {
        return Ok(Vec::new());
    }
    // Set free, it would be GPUs beside those that its Pod was admitted for.
    let violation = |pod: ObjectId| {
        let message = format!(
            "the claim counts as part of Pod {} until that ends; create another claim",
            pod.name
        );
        Violation::new("claim-moved", "metadata", message)
    };
    let payer = usage.pod_charges(cx.namespace, cx.read).payer(old)?;
    Ok(payer.map(violation).into_iter().collect())
}

fn changed_shares(old: &Object, new: &Object) -> Vec<Violation> {
    let has_changed = |key: &&str| old.meta.annotation(key) != new.meta.annotation(key);
    let violation = |key| {
        let message = "a Pod's share of GPUs is counted when it is created, and cannot change; create a new Pod";
        Violation::new("share-changed", child_path("metadata.annotations", key), message)
    };
    fractional::ANNOTATIONS
        .into_iter()
        .filter(has_changed)
        .map(violation)
        .collect()
}
