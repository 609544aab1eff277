//! The writes that are left to Kueue under `deferToKueue`.
//!
//! Any tenant can write Kueue's label, also on a kind that this cluster's Kueue does not manage. So the label alone
//! starts nothing: only Kueue's own request to resume a job, or to remove a Pod's gate, passes whatever the room.

use admitd_core::k8s::resource::{Key, Resource};
use admitd_core::store::Undecided;
use admitd_quota::admit::affected::AffectedWorkload;
use admitd_quota::admit::change::Change;

use crate::policy::Context;

/// Kueue admits a workload by writing this. No tenant may, or they could admit their own.
const ADMISSIONS: Resource = Resource::custom("kueue.x-k8s.io", "workloads/status", "Workload", &["v1beta1"]);

/// Whether Kueue is starting what it has admitted. Without a cluster no Kueue has seen the object, and the label is trusted.
pub(super) fn is_admission(cx: &Context, change: &Change, affected: &[AffectedWorkload]) -> Result<bool, Undecided> {
    let leaves_gate = change.old_pod().is_some_and(|pod| pod.gates.kueue);
    let borrows = |workload: &AffectedWorkload| workload.rise.as_ref().is_some_and(|rise| rise.is_preemptible);
    if affected.iter().any(borrows)
        || !leaves_gate && affected.iter().any(|workload| workload.new.demand.queued.is_none())
    {
        return Ok(false);
    }
    Ok(cx
        .read
        .user_may("update", &ADMISSIONS, &Key::default())?
        .is_none_or(|is_kueue| is_kueue && !cx.is_create()))
}
