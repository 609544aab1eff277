//! The top-level workloads that have preemptible Pods, or should have.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::Usage;
use super::pod_charge::PodCharge;
use crate::amount::Amount;
use crate::priority::Priority;
use crate::workload::demand::Demand;
use crate::workload::owner_reference::ObjectId;
use crate::workload::preemptible::Marks;

/// The part of a workload's demand that preemption goes by.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Borrower {
    /// The GPUs that a workload which starts whole needs to start, or has room kept for once it has started. That is
    /// what it declared then. If it declares more later, the further Pods wait for their turn like new work.
    pub whole: Amount,
    pub priority: Priority,
    pub starts_whole: bool,
    pub marks: Marks,
}

#[derive(Debug, Default)]
pub struct Borrowers {
    pub by_namespace: BTreeMap<Box<str>, BTreeMap<ObjectId, Borrower>>,
    /// The workloads that have started whole and now lack a Pod, each with its namespace. They keep its room.
    pub incomplete: BTreeSet<(Box<str>, ObjectId)>,
    /// The Pods, regular ones too, that have [unallocated](PodCharge::unallocated) GPUs, each with its namespace.
    pub unallocated: BTreeSet<(Box<str>, ObjectId)>,
    /// The preemptible Pods that have started and have no Node, each with the time since which that is known.
    pub unbound: BTreeMap<(Box<str>, ObjectId), Timestamp>,
}

impl Borrowers {
    /// Follows a change of the charge of the Pod `id` from the first of `charges` to the second.
    pub(super) fn note_unbound(
        &mut self,
        namespace: &str,
        id: &ObjectId,
        charges: [&Option<PodCharge>; 2],
        now: Timestamp,
    ) {
        match charges.map(|charge| charge.as_ref().is_some_and(|own| own.is_preemptible && own.is_unbound)) {
            [false, true] => drop(self.unbound.insert((namespace.into(), id.clone()), now)),
            [true, false] => drop(self.unbound.remove(&(namespace.into(), id.clone()))),
            _ => {}
        }
    }
}

impl Usage {
    pub fn borrowers(&self) -> &Borrowers {
        &self.borrowers
    }

    /// Whether any work is preemptible, running or not.
    pub fn has_borrowers(&self) -> bool {
        !self.borrowers.by_namespace.is_empty()
    }

    pub(super) fn update_borrower(&mut self, namespace: &str, id: ObjectId, demand: &Demand) {
        let pods = self.pods_of(namespace, id.kind, &id.name);
        let running = pods.preemptible();
        let waits = |is_preemptible| {
            self.waiting_in(namespace, is_preemptible)
                .is_some_and(|own| own.workloads.contains_key(&id))
        };
        let lacks_label = demand.marks.is_labelled && (!pods.is_zero() || waits(false));
        let is_borrower = !running.is_zero()
            || !demand.preemptible.is_zero()
            || waits(true)
            || lacks_label
            || demand.marks.is_suspended;
        let Borrowers {
            by_namespace,
            incomplete,
            ..
        } = &mut self.borrowers;
        let old = by_namespace.get(namespace).and_then(|own| own.get(&id));
        if old.is_none() && !is_borrower {
            return;
        }
        let whole = match old.filter(|old| !running.is_zero() && !old.whole.is_zero()) {
            _ if !demand.starts_whole => Amount::default(),
            Some(old) => demand
                .preemptible
                .beyond(demand.preemptible.beyond(old.whole.at_least(&running))),
            None => demand.preemptible.clone(),
        };
        let is_incomplete = !running.is_zero() && whole.gpus() > running.gpus();
        let new = is_borrower.then_some(Borrower {
            whole,
            priority: demand.priority,
            starts_whole: demand.starts_whole,
            marks: demand.marks,
        });
        self.revision += u64::from(old != new.as_ref());
        let key = (namespace.into(), id.clone());
        if is_incomplete {
            incomplete.insert(key);
        } else {
            incomplete.remove(&key);
        }
        let own = by_namespace.entry(namespace.into()).or_default();
        match new {
            Some(new) => drop(own.insert(id, new)),
            None => drop(own.remove(&id)),
        }
        if own.is_empty() {
            by_namespace.remove(namespace);
        }
    }
}
