//! A workload before and after a write, and the ways in which it can get worse for a quota.

use crate::amount::Amount;
use crate::tree::sums::Sums;
use crate::workload::demand::{Assessment, Revision};

#[derive(Clone, Debug)]
pub struct AffectedWorkload {
    /// The name of its kind.
    pub kind: &'static str,
    pub name: String,
    /// The workload's name in messages, such as `Job sweep`.
    pub label: String,
    pub old: Assessment,
    pub new: Assessment,
    /// The workload's charge in a view that does not show the write yet. `old` is less if the write counts as all
    /// growth.
    pub counted: Amount,
    /// The Pod or the claim of this workload whose charge the write raises.
    pub rise: Option<Rise>,
    /// The charges of the Pods that this workload takes over, which are counted elsewhere until then.
    pub absorbed: Amount,
}

/// The charge of one Pod or ResourceClaim, which a write raises.
#[derive(Clone, Debug, Default)]
pub struct Rise {
    pub before: Sums,
    pub after: Sums,
    /// The charge that the view has for an object of the same name, which `before` and `after` replace.
    pub in_view: Sums,
    /// The GPUs of the claim templates of a Pod that is about to reach the scheduler.
    pub unallocated: Amount,
    pub is_preemptible: bool,
}

impl AffectedWorkload {
    pub fn new(kind: &'static str, name: String, old: Assessment, new: Assessment) -> Self {
        Self {
            counted: old.demand.charge.clone(),
            kind,
            label: name.clone(),
            name,
            old,
            new,
            rise: None,
            absorbed: Amount::default(),
        }
    }

    /// Whether the workload needs room.
    pub fn grows(&self) -> bool {
        self.declares_more() || self.rise.is_some()
    }

    /// Whether what it declares rises by any measure.
    pub fn declares_more(&self) -> bool {
        self.new.demand.charge.exceeds(&self.old.demand.charge)
    }

    /// Whether the preemptible GPUs that it declares rise. They do not when a workload resumes after a preemption.
    pub fn borrows_more(&self) -> bool {
        let (old, new) = (&self.old.demand, &self.new.demand);
        new.preemptible
            .exceeds(&old.preemptible + old.charge.beyond(&new.charge))
            && !old.marks.is_suspended
    }

    pub fn changes_charge(&self) -> bool {
        self.new.demand.charge != self.old.demand.charge
    }

    /// Whether no quota could object, whatever it says.
    pub fn is_harmless(&self) -> bool {
        let old = &self.old.demand;
        let new = &self.new.demand;
        !self.grows()
            && !self.borrows_more()
            && new.charge.unsized_gpus() <= old.charge.unsized_gpus()
            && new.priority >= old.priority
            && self.unbounded_components().next().is_none()
            && self.stalls_on().is_none()
            && self.dropped_replicas().next().is_none()
            && self.hidden_revisions().next().is_none()
    }

    /// The components without a bound on their replicas, unless that is old and nothing grows.
    pub fn unbounded_components(&self) -> impl Iterator<Item = &'static str> {
        let unbounded = self.new.demand.unbounded.iter().copied();
        unbounded.filter(|component| self.grows() || !self.old.demand.unbounded.contains(component))
    }

    /// The object, such as a Model, that the write takes away from a workload that may be running on GPUs.
    pub fn stalls_on(&self) -> Option<&str> {
        let was_running = self.old.demand.charge.gpus() > 0 && self.old.stalled_on.is_none();
        self.new.stalled_on.as_deref().filter(|_| was_running)
    }

    /// The replica fields that the write removes while they are above 1, each with its old number.
    pub fn dropped_replicas(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let unset = self.new.replica_fields.iter().filter(|field| field.replicas.is_none());
        unset.filter_map(|new| {
            let old = self.old.replica_fields.iter().find(|old| old.path == new.path)?;
            old.replicas
                .filter(|&replicas| replicas > 1)
                .map(|replicas| (new.path, replicas))
        })
    }

    /// The old revisions that stay beside a smaller new one.
    pub fn hidden_revisions(&self) -> impl Iterator<Item = &Revision> {
        let split = self.new.revisions.iter().filter(|new| new.is_split);
        split.filter_map(|new| {
            let old = self.old.revisions.iter().find(|old| old.component == new.component)?;
            old.charge.exceeds(&new.charge).then_some(old)
        })
    }
}
