//! A preemptible workload and its running Pods, as the choice sees them.

use std::sync::Arc;

use admitd_core::k8s::quota_id::QuotaId;
use jiff::Timestamp;

use super::pool::Index;
use crate::amount::Amount;
use crate::priority::Priority;
use crate::workload::owner_reference::ObjectId;

pub(super) struct Workload {
    pub namespace: Arc<str>,
    pub id: ObjectId,
    /// The lowest quotas over the namespace.
    pub leaves: Arc<[Index]>,
    pub priority: Priority,
    pub is_idle: bool,
    pub starts_whole: bool,
    pub has_regular_pods: bool,
    /// Whether a preemption of the whole workload is under way.
    pub is_being_preempted: bool,
    /// The GPUs that a workload which starts whole needs beyond those of its Pods that stay.
    pub lacking: Amount,
    /// The position among the running of a workload that starts whole and has started.
    pub started: Option<usize>,
    /// The Pods behind the gate, the oldest first.
    pub waiting: Vec<(Box<str>, Amount)>,
    pub waits_since: Timestamp,
    /// A quota under which it may not start whatever the room, and why.
    pub bar: Option<(QuotaId, &'static str)>,
}

impl Workload {
    /// The waiting Pods from `first` on that start together, and the room that they take.
    pub fn next_start(&self, first: usize) -> (&[(Box<str>, Amount)], Amount) {
        let is_whole = self.starts_whole && self.started.is_none();
        let pods = if is_whole {
            &self.waiting[first..]
        } else {
            &self.waiting[first..=first]
        };
        let amount: Amount = pods.iter().map(|(_, amount)| amount.clone()).sum();
        // Its controller may not have made all its Pods yet.
        (
            pods,
            amount.at_least(if is_whole { &self.lacking } else { Amount::NONE }),
        )
    }
}

/// Preemptible Pods that stop together.
pub(super) struct Running {
    /// A position among the workloads.
    pub workload: usize,
    pub pods: Vec<Arc<str>>,
    pub amount: Amount,
    /// The part of `amount` that runs. The rest is in claim templates, which a tenant can make larger at any time.
    pub allocated: Amount,
    /// The time since which one of the Pods has been before the scheduler.
    pub unbound_since: Option<Timestamp>,
    /// The time at which the first was bound, and that at which it was created.
    pub since: (i64, Timestamp),
    pub state: State,
}

#[derive(Clone, PartialEq)]
pub(super) enum State {
    Runs,
    /// The Pods are about to be regular, or `gpu-quota` is not enforced for them.
    Spared,
    OutOfBudget(QuotaId),
    /// admitd has begun to preempt the Pods, and they are not being deleted yet.
    Targeted,
    Terminating,
}
