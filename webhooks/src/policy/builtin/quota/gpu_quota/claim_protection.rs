//! An allocated ResourceClaim must stay as it is while a Pod uses it.
//!
//! If the claim went, the Pod would keep its GPUs and nothing would count them. If it lost the preemptible Pod that
//! owns it, borrowed GPUs would become regular without a check.

use admitd_core::admission::review::Operation;
use admitd_core::admission::violation::Violation;
use admitd_core::k8s::object::Object;
use admitd_core::store::Undecided;
use admitd_quota::usage::Usage;
use admitd_quota::workload::kind::WorkloadKind;
use admitd_quota::workload::kinds::resource_claim::{PROTECTION, ResourceClaim};

use crate::policy::Context;

/// With its finalizer, a deleted claim stays until Kubernetes has taken its devices back. So such a delete may pass.
pub(super) fn violation(cx: &Context, claims: &WorkloadKind, usage: &Usage) -> Result<Option<Violation>, Undecided> {
    let stored = match (cx.request.operation, cx.old) {
        (Operation::Delete, _) => cx.object,
        (_, Some(old)) => old,
        _ => return Ok(None),
    };
    let is_protected = |claim: &Object| claim.meta.has_finalizer(PROTECTION);
    let loses_finalizer =
        !is_protected(cx.object) && (is_protected(stored) || cx.request.operation == Operation::Delete);
    let (old, new) = (claims.source.project(stored)?, claims.source.project(cx.object)?);
    let Some((old, new)) = old
        .downcast_ref::<ResourceClaim>()
        .zip(new.downcast_ref::<ResourceClaim>())
    else {
        return Ok(None);
    };
    let (path, harm) = if loses_finalizer {
        ("metadata.finalizers", "its GPUs would no longer count")
    } else if old.owner.is_some() && old.owner != new.owner {
        ("metadata.ownerReferences", "its GPUs count for the Pod that owns it")
    } else {
        return Ok(None);
    };
    let is_in_use = old.allocation.as_ref().is_some_and(|allocation| {
        !allocation.charge(usage.hardware()).is_zero() && usage.pod_charges(cx.namespace, cx.read).is_in_use(allocation)
    });
    let message = format!("the claim is allocated, and {harm}; delete the Pods that use it, and it will be released");
    Ok(is_in_use.then(|| Violation::new("claim-in-use", path, message)))
}
