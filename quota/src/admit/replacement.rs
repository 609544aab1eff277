//! Whether a Pod beyond what its workload declares takes the place of another.
//!
//! Such a Pod may use a quota's surge, and passes a spent budget and a priority floor. Any tenant can name a
//! Deployment as a Pod's owner, so the owner alone shows nothing.

use crate::tree::sums::Sum;
use crate::usage::Usage;
use crate::workload::kinds::pod::LivePod;
use crate::workload::owner_reference::{ObjectId, POD_KIND};
use crate::workload::owners::Owners;

/// The API server cuts a `generateName` to this length.
const LONGEST_GENERATE_NAME: usize = 58;
const ORPHANS_COUNTED: usize = 1000;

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
        // Nor is another Pod a version.
        let has_versions = self
            .pod
            .owner
            .as_ref()
            .is_some_and(|owner| owner.id != *workload && owner.id.kind != POD_KIND);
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

impl Usage {
    /// The GPUs of the Pods and ReplicaSets that were taken away from `workload`, say by a change of their labels. They are
    /// known by their names, which start with the workload's and cannot change.
    pub(crate) fn orphans_of(&self, namespace: &str, workload: &ObjectId) -> u64 {
        let prefix: String = format!("{}-", workload.name)
            .chars()
            .take(LONGEST_GENERATE_NAME)
            .collect();
        let orphans = [POD_KIND, "replicasets.apps"]
            .into_iter()
            .flat_map(|kind| self.charges_by_prefix(namespace, kind, &prefix));
        orphans
            .filter(|(name, _)| **name != *workload.name)
            .take(ORPHANS_COUNTED)
            .map(|(_, charge)| charge.gpus())
            .fold(0, u64::saturating_add)
    }
}
