//! An allocated ResourceClaim must stay while a Pod uses it. The Pod would keep its GPUs, and nothing would count them.

use admitd_core::admission::review::Operation;
use admitd_core::admission::violation::Violation;
use admitd_core::store::Undecided;
use admitd_quota::usage::Usage;
use admitd_quota::workload::kind::WorkloadKind;
use admitd_quota::workload::kinds::resource_claim::{PROTECTION, ResourceClaim};

use crate::policy::Context;

/// With its finalizer, a deleted claim stays until Kubernetes has taken its devices back. So only losing that is denied.
pub(super) fn violation(cx: &Context, claims: &WorkloadKind, usage: &Usage) -> Result<Option<Violation>, Undecided> {
    let stored = match (cx.request.operation, cx.old) {
        (Operation::Delete, _) => cx.object,
        (_, Some(old)) if old.meta.has_finalizer(PROTECTION) => old,
        _ => return Ok(None),
    };
    if cx.object.meta.has_finalizer(PROTECTION) {
        return Ok(None);
    }
    let stored = claims.source.project(stored)?;
    let Some(allocation) = stored
        .downcast_ref::<ResourceClaim>()
        .and_then(|claim| claim.allocation.as_ref())
    else {
        return Ok(None);
    };
    let is_in_use = !allocation.charge(usage.hardware()).is_zero()
        && usage.pod_charges(cx.namespace, cx.read).is_in_use(allocation);
    let message = "the claim is allocated, and its GPUs would no longer count; delete the Pods that use it, and it will be released";
    Ok(is_in_use.then(|| Violation::new("claim-in-use", "metadata.finalizers", message)))
}
