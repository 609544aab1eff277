//! The GPUs that are reserved for the writes in flight.

use std::collections::BTreeMap;

use super::Usage;
use crate::amount::Amount;
use crate::tree::sums::{Sum, Sums};
use crate::workload::owner_reference::ObjectId;

/// The name of a kind or a resource, and that of an object.
type Named = (String, String);

/// The reservations of each workload, by namespace, kind and name.
#[derive(Clone, Debug, Default)]
pub struct Reservations {
    by_namespace: BTreeMap<String, BTreeMap<Named, Pending>>,
    /// Whether these keep room for waiting Pods, and not for writes in flight.
    pub are_for_waiting_pods: bool,
    /// Whether any is for a preemptible Pod or claim.
    pub has_preemptible: bool,
}

/// The reservations of one top-level workload.
#[derive(Clone, Debug, Default)]
struct Pending {
    /// The most that a write may make the workload declare.
    declared: Amount,
    /// The charge that each Pod or claim will have once it is written. Of two writes under one name, at most one is
    /// stored at a time.
    started: BTreeMap<ObjectId, Sums>,
}

impl Pending {
    /// The GPUs that the workload's Pods will have beyond what the view counts, if all objects but `except` are stored.
    fn started(&self, namespace: &str, workload: &Named, usage: &Usage, except: Option<&ObjectId>) -> Sums {
        let mut started = Sums::default();
        for (id, sums) in self.started.iter().filter(|(id, _)| Some(*id) != except) {
            let in_view = usage
                .pod_charge(namespace, id)
                .filter(|stored| stored.workload.kind == workload.0 && *stored.workload.name == workload.1);
            started = started.plus(&in_view.map_or_else(|| sums.clone(), |stored| sums.beyond(&stored.sums)));
        }
        started
    }

    /// The amount that these reservations add to the workload's charge in the view.
    fn beyond_usage(&self, namespace: &str, workload: &Named, usage: &Usage) -> Amount {
        let (kind, name) = workload;
        let mut pods = self.started(namespace, workload, usage, None);
        if let Some(kind) = usage.counted().kind(kind).filter(|_| !pods.is_zero()) {
            pods = pods.plus(&usage.pods_of(namespace, kind.name, name));
        }
        self.declared
            .at_least(pods.largest())
            .beyond(usage.charge(kind, namespace, name))
    }
}

impl Reservations {
    pub fn declare(&mut self, namespace: &str, kind: &str, name: &str, charge: Amount) {
        let pending = self.pending_mut(namespace, kind, name);
        pending.declared = pending.declared.at_least(charge);
    }

    /// Notes that the Pod or claim `id` of a top-level workload will have `charge`.
    pub fn start(&mut self, namespace: &str, kind: &str, name: &str, id: ObjectId, charge: &Sums) {
        self.has_preemptible |= charge[Sum::Running].exceeds(&charge[Sum::Regular]);
        let largest = self.pending_mut(namespace, kind, name).started.entry(id).or_default();
        *largest = largest.at_least(charge);
    }

    fn pending_mut(&mut self, namespace: &str, kind: &str, name: &str) -> &mut Pending {
        let workloads = self.by_namespace.entry(namespace.into()).or_default();
        workloads.entry((kind.into(), name.into())).or_default()
    }

    /// The amount that is reserved in each namespace. `skip` picks workloads to leave out, by namespace, kind and name.
    pub fn used(&self, usage: &Usage, skip: impl Fn(&str, &str, &str) -> bool) -> Vec<(&str, Amount)> {
        self.sum_by_namespace(|namespace, workload, pending| {
            let is_counted = !skip(namespace, &workload.0, &workload.1);
            is_counted.then(|| pending.beyond_usage(namespace, workload, usage))
        })
    }

    /// The reserved part of each namespace's regular or running sum, without earlier tries to create `id` in `own_namespace`.
    pub fn running(&self, sum: Sum, usage: &Usage, own_namespace: &str, id: &ObjectId) -> Vec<(&str, Amount)> {
        self.sum_by_namespace(|namespace, workload, pending| {
            let except = (namespace == own_namespace).then_some(id);
            Some(pending.started(namespace, workload, usage, except)[sum].clone())
        })
    }

    /// The amount that is reserved for the Pods of one workload, without earlier tries to create `id`.
    pub(crate) fn started_for(&self, namespace: &str, kind: &str, name: &str, usage: &Usage, id: &ObjectId) -> Sums {
        let Some(workloads) = self.by_namespace.get(namespace) else {
            return Sums::default();
        };
        match workloads.get_key_value(&(kind.into(), name.into())) {
            Some((workload, pending)) => pending.started(namespace, workload, usage, Some(id)),
            None => Sums::default(),
        }
    }

    fn sum_by_namespace(&self, amount_of: impl Fn(&str, &Named, &Pending) -> Option<Amount>) -> Vec<(&str, Amount)> {
        let mut sums = Vec::new();
        for (namespace, workloads) in &self.by_namespace {
            let amounts = workloads
                .iter()
                .filter_map(|(workload, pending)| amount_of(namespace, workload, pending));
            let sum: Amount = amounts.sum();
            if !sum.is_zero() {
                sums.push((namespace.as_str(), sum));
            }
        }
        sums
    }
}
