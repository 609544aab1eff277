//! Whether a Pod beyond what its workload declares takes the place of another.
//!
//! Such a Pod may use a quota's surge, and passes a spent budget and a priority floor. Any tenant can name a
//! Deployment as a Pod's owner, so the owner alone shows nothing.

use crate::tree::sums::Sum;
use crate::usage::Usage;
use crate::workload::kinds::pod::LivePod;
use crate::workload::owner_reference::ObjectId;
use crate::workload::owners::Owners;

/// A Pod that is about to start.
pub struct Replacement<'a> {
    pub id: ObjectId,
    pub pod: &'a LivePod,
    pub gpus: u64,
}

impl Replacement<'_> {
    /// Whether the Pod fits the `declared` GPUs of `workload` once the Pods have gone that are being deleted, or that
    /// belong to another version of it.
    ///
    /// A Deployment of 4 may add a Pod beside 3 of its new ReplicaSet and 2 of the old one, but not beside 4 of the new.
    pub fn is_due(&self, workload: &ObjectId, declared: u64, usage: &Usage, owners: Owners) -> bool {
        // A workload that makes its Pods itself, as a Job or a StatefulSet does, never runs two versions side by side.
        let has_versions = self.pod.owner.as_ref().is_some_and(|owner| owner.id != *workload);
        let mut staying = self.gpus;
        for id in owners.descendants(workload).into_iter().filter(|id| *id != self.id) {
            let other = owners.row(&id).and_then(|row| row.typed::<LivePod>());
            let (Some(other), Some(charge)) = (other, usage.pod_charge(owners.namespace, &id)) else {
                continue;
            };
            let is_of_other_version =
                has_versions && (other.owner != self.pod.owner || other.revision != self.pod.revision);
            if other.ends_at.is_none() && !is_of_other_version {
                staying = staying.saturating_add(charge.sums[Sum::Used].gpus());
            }
        }
        staying <= declared
    }
}
