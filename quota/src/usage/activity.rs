//! What the last scrape has shown of the GPUs of each Pod and workload. Only the leader knows any of this.

use std::collections::HashMap;

use jiff::Timestamp;

use super::Usage;
use crate::amount::Amount;
use crate::api::budget::Decimal;
use crate::workload::owner_reference::ObjectId;

/// Numbers of GPUs. Those that are neither busy nor idle are unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GpuStates {
    pub all: u64,
    pub busy: u64,
    pub idle: u64,
}

impl std::ops::AddAssign for GpuStates {
    fn add_assign(&mut self, other: Self) {
        self.all = self.all.saturating_add(other.all);
        self.busy += other.busy;
        self.idle += other.idle;
    }
}

/// A Pod of which some GPU is busy or idle.
#[derive(Clone, Debug, PartialEq)]
pub struct PodActivity {
    pub uid: Box<str>,
    pub gpus: GpuStates,
    /// The time since which every scrape has told of the Pod.
    pub known_since: Timestamp,
}

/// A top-level workload of which some GPU is busy or idle.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WorkloadActivity {
    pub gpus: GpuStates,
    /// The time since which every scrape has shown all its GPUs idle.
    pub idle_since: Option<Timestamp>,
    /// The GPUs of its bound Pods, as limits count them.
    pub amount: Amount,
    /// What those cost in an hour, if they have a price.
    pub hourly_cost: Option<Decimal>,
    pub has_mig_slices: bool,
    /// A sum over the uids of its bound Pods. Other Pods have not been idle as long.
    pub pods_hash: u64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NamespaceActivity {
    pub pods: HashMap<Box<str>, PodActivity>,
    pub workloads: HashMap<ObjectId, WorkloadActivity>,
}

impl Usage {
    /// The namespaces of which anything is known.
    pub fn activity(&self) -> &HashMap<Box<str>, NamespaceActivity> {
        &self.activity
    }

    pub fn activity_of(&self, namespace: &str, workload: &ObjectId) -> Option<&WorkloadActivity> {
        self.activity.get(namespace)?.workloads.get(workload)
    }

    pub fn set_activity(&mut self, namespace: &str, new: NamespaceActivity) {
        let shown = |own: &WorkloadActivity| (own.idle_since, own.gpus.busy > 0);
        let old = self.activity.remove(namespace).unwrap_or_default();
        let is_same = |(id, own): (&ObjectId, &WorkloadActivity)| old.workloads.get(id).map(shown) == Some(shown(own));
        if old.workloads.len() != new.workloads.len() || !new.workloads.iter().all(is_same) {
            self.revision += 1;
            self.namespaces
                .get_mut(namespace)
                .into_iter()
                .for_each(|usage| usage.revision = self.revision);
        }
        if !new.pods.is_empty() {
            self.activity.insert(namespace.into(), new);
        }
    }

    /// Makes all activity unknown.
    pub fn forget_activity(&mut self) {
        for namespace in self.activity.keys().cloned().collect::<Vec<_>>() {
            self.set_activity(&namespace, NamespaceActivity::default());
        }
    }
}
