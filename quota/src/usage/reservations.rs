//! The GPUs that are reserved for the writes in flight.

use std::collections::BTreeMap;

use super::Usage;
use crate::amount::Amount;
use crate::workload::owner_reference::ObjectId;

/// The name of a kind or a resource, and that of an object.
type Named = (String, String);

/// The reservations of each workload, by namespace, kind and name.
#[derive(Debug, Default)]
pub struct Reservations(BTreeMap<String, BTreeMap<Named, Pending>>);

/// The reservations of one top-level workload.
#[derive(Debug, Default)]
struct Pending {
    /// The most that a write may make the workload declare.
    declared: Amount,
    /// The amount that each new object adds to the workload's Pods. Of two creates under one name, at most one is
    /// stored at a time.
    started: BTreeMap<ObjectId, Amount>,
}

impl Pending {
    /// The GPUs that the workload's Pods will have beyond what the view counts, if all objects but `except` are stored.
    fn started(&self, namespace: &str, workload: &Named, usage: &Usage, except: Option<&ObjectId>) -> Amount {
        let mut started = Amount::default();
        for (id, charge) in self.started.iter().filter(|(id, _)| Some(*id) != except) {
            let namesake = usage.pod_charge(namespace, id);
            let namesake = namesake
                .filter(|pod_charge| pod_charge.workload.kind == workload.0 && *pod_charge.workload.name == workload.1);
            started += charge.beyond(namesake.map_or(Amount::NONE, |pod_charge| &pod_charge.charge));
        }
        started
    }

    /// The amount that these reservations add to the workload's charge in the view.
    fn beyond_usage(&self, namespace: &str, workload: &Named, usage: &Usage) -> Amount {
        let (kind, name) = workload;
        let mut running = self.started(namespace, workload, usage, None);
        if let Some(kind) = usage.counted().kind(kind).filter(|_| !running.is_zero()) {
            running += usage.running_for(namespace, kind.name, name);
        }
        self.declared
            .at_least(running)
            .beyond(usage.charge(kind, namespace, name))
    }
}

impl Reservations {
    pub fn declare(&mut self, namespace: &str, kind: &str, name: &str, charge: Amount) {
        let pending = self.pending_mut(namespace, kind, name);
        pending.declared = pending.declared.at_least(charge);
    }

    /// Notes that the new object `id` adds `charge` to the Pods of a top-level workload.
    pub fn start(&mut self, namespace: &str, kind: &str, name: &str, id: ObjectId, charge: Amount) {
        let largest = self.pending_mut(namespace, kind, name).started.entry(id).or_default();
        *largest = largest.at_least(charge);
    }

    fn pending_mut(&mut self, namespace: &str, kind: &str, name: &str) -> &mut Pending {
        let workloads = self.0.entry(namespace.into()).or_default();
        workloads.entry((kind.into(), name.into())).or_default()
    }

    /// The amount that is reserved in each namespace. `skip` picks workloads to leave out, by namespace, kind and name.
    pub fn used(&self, usage: &Usage, skip: impl Fn(&str, &str, &str) -> bool) -> Vec<(&str, Amount)> {
        self.by_namespace(|namespace, workload, pending| {
            let is_counted = !skip(namespace, &workload.0, &workload.1);
            is_counted.then(|| pending.beyond_usage(namespace, workload, usage))
        })
    }

    /// The reserved part of each namespace's running sum, without earlier tries to create `id` in `own_namespace`.
    pub fn running(&self, usage: &Usage, own_namespace: &str, id: &ObjectId) -> Vec<(&str, Amount)> {
        self.by_namespace(|namespace, workload, pending| {
            let except = (namespace == own_namespace).then_some(id);
            Some(pending.started(namespace, workload, usage, except))
        })
    }

    /// The amount that is reserved for the Pods of one workload, without earlier tries to create `id`.
    pub(crate) fn started_for(&self, namespace: &str, kind: &str, name: &str, usage: &Usage, id: &ObjectId) -> Amount {
        let Some(workloads) = self.0.get(namespace) else {
            return Amount::default();
        };
        match workloads.get_key_value(&(kind.into(), name.into())) {
            Some((workload, pending)) => pending.started(namespace, workload, usage, Some(id)),
            None => Amount::default(),
        }
    }

    /// Whether another object of the kind of `id` is being created for `pod`.
    pub(crate) fn has_sibling(&self, namespace: &str, pod: &ObjectId, id: &ObjectId) -> bool {
        let key = (pod.kind.into(), pod.name.to_string());
        let pending = self.0.get(namespace).and_then(|workloads| workloads.get(&key));
        pending.is_some_and(|pending| pending.started.keys().any(|other| other.kind == id.kind && other != id))
    }

    fn by_namespace(&self, amount_of: impl Fn(&str, &Named, &Pending) -> Option<Amount>) -> Vec<(&str, Amount)> {
        let mut sums = Vec::new();
        for (namespace, workloads) in &self.0 {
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
