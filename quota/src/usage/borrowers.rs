//! The top-level workloads that have preemptible Pods, or should have.

use std::collections::{BTreeMap, BTreeSet};

use super::Usage;
use crate::amount::Amount;
use crate::priority::Priority;
use crate::workload::demand::Demand;
use crate::workload::owner_reference::ObjectId;
use crate::workload::preemptible::Marks;

/// The part of a workload's demand that preemption goes by.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Borrower {
    /// The preemptible GPUs that the workload declares.
    pub declared: Amount,
    pub priority: Priority,
    pub starts_whole: bool,
    pub marks: Marks,
}

#[derive(Debug, Default)]
pub struct Borrowers {
    pub by_namespace: BTreeMap<Box<str>, BTreeMap<ObjectId, Borrower>>,
    /// The workloads that have started whole and now lack a Pod, each with its namespace. They keep its room.
    pub incomplete: BTreeSet<(Box<str>, ObjectId)>,
    /// The Pods, regular ones too, whose claims the scheduler has yet to allocate, each with its namespace.
    pub unallocated: BTreeSet<(Box<str>, ObjectId)>,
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
        let new = is_borrower.then(|| Borrower {
            declared: demand.preemptible.clone(),
            priority: demand.priority,
            starts_whole: demand.starts_whole,
            marks: demand.marks,
        });

        let Borrowers {
            by_namespace,
            incomplete,
            ..
        } = &mut self.borrowers;
        let old = by_namespace.get(namespace).and_then(|own| own.get(&id));
        if old.is_none() && new.is_none() {
            return;
        }
        self.revision += u64::from(old != new.as_ref());
        let key = (namespace.into(), id.clone());
        if demand.starts_whole && !running.is_zero() && demand.preemptible.gpus() > running.gpus() {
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
