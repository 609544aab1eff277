//! The live Pods and the ResourceClaims of one namespace, each under its top-level workload.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use admitd_core::k8s::resource::Key;
use admitd_core::store::{Reader, Store};
use jiff::Timestamp;

use super::Usage;
use super::pod_charge::{PodCharge, PodCharges};
use super::waiting::WaitingPod;
use crate::amount::Amount;
use crate::tree::sums::{Sum, Sums};
use crate::workload::kind::WorkloadKind;
use crate::workload::kinds::pod::LivePod;
use crate::workload::owner_reference::{CLAIM_KIND, ObjectId, Owner, POD_KIND};
use crate::workload::owners::Owners;

#[derive(Debug, Default)]
pub struct Running {
    pod_charges: BTreeMap<ObjectId, PodCharge>,
    by_workload: BTreeMap<ObjectId, Sums>,
    inputs: BTreeMap<ObjectId, ChargeInputs>,
    /// The workloads that use something, by their GPUs, so that a denial names the largest without a scan.
    ranking: BTreeSet<(Reverse<u64>, ObjectId)>,
}

/// The fields of an object that other Pods' charges depend on. Those Pods are recounted only when one changes.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct ChargeInputs {
    uid_hash: u64,
    owner: Option<Arc<Owner>>,
    /// The end of a Pod's grace period, while that is still to come.
    pub ends_at: Option<Timestamp>,
    has_ended: bool,
}

impl ChargeInputs {
    pub fn of(id: &ObjectId, pod_charges: PodCharges) -> Option<Self> {
        let row = pod_charges.owners.row(id)?;
        let pod = row.typed::<LivePod>();
        Some(Self {
            uid_hash: BuildHasherDefault::<DefaultHasher>::default().hash_one(&row.uid),
            owner: pod_charges.owners.owner_in(id.kind, row).cloned(),
            ends_at: pod
                .and_then(|pod| pod.ends_at)
                .filter(|ends_at| *ends_at > pod_charges.now),
            has_ended: pod.is_some_and(|pod| !pod_charges.is_live(pod)),
        })
    }
}

impl Running {
    pub fn pod_charge(&self, id: &ObjectId) -> Option<&PodCharge> {
        self.pod_charges.get(id)
    }

    pub fn pod_charges(&self) -> impl Iterator<Item = (&ObjectId, &PodCharge)> {
        self.pod_charges.iter()
    }

    /// The top-level workloads, those with the most GPUs first.
    pub fn largest(&self) -> impl Iterator<Item = &ObjectId> {
        self.ranking.iter().map(|(_, workload)| workload)
    }

    pub fn is_empty(&self) -> bool {
        self.inputs.is_empty() && self.pod_charges.is_empty() && self.ranking.is_empty()
    }

    /// Returns the inputs that `id` had.
    fn set_inputs(&mut self, id: &ObjectId, inputs: Option<ChargeInputs>) -> Option<ChargeInputs> {
        match inputs {
            Some(inputs) => self.inputs.insert(id.clone(), inputs),
            None => self.inputs.remove(id),
        }
    }

    /// Returns the charge that `id` had.
    pub fn set_pod_charge(&mut self, id: &ObjectId, pod_charge: Option<PodCharge>) -> Option<PodCharge> {
        let old = self.pod_charges.remove(id);
        if let Some(old) = &old
            && let Some(total) = self.by_workload.get_mut(&old.workload)
        {
            *total = total.beyond(&old.sums);
            if total.is_zero() {
                self.by_workload.remove(&old.workload);
            }
        }
        if let Some(pod_charge) = pod_charge {
            let total = self.by_workload.entry(pod_charge.workload.clone()).or_default();
            *total = total.plus(&pod_charge.sums);
            self.pod_charges.insert(id.clone(), pod_charge);
        }
        old
    }

    pub fn rank(&mut self, workload: &ObjectId, gpus_before: u64, gpus: u64) {
        self.ranking.remove(&(Reverse(gpus_before), workload.clone()));
        if gpus > 0 {
            self.ranking.insert((Reverse(gpus), workload.clone()));
        }
    }
}

impl Usage {
    pub fn owners<'a>(&'a self, namespace: &'a str, read: Reader<'a>) -> Owners<'a> {
        Owners {
            namespace,
            counted: &self.counted,
            read,
        }
    }

    pub fn pod_charges<'a>(&'a self, namespace: &'a str, read: Reader<'a>) -> PodCharges<'a> {
        PodCharges {
            owners: self.owners(namespace, read),
            hardware: self.hardware(),
            now: self.now,
        }
    }

    pub(crate) fn running_in(&self, namespace: &str) -> Option<&Running> {
        self.namespaces.get(namespace)?.running.as_deref()
    }

    /// The view's charge for one Pod or ResourceClaim.
    pub(crate) fn pod_charge(&self, namespace: &str, id: &ObjectId) -> Option<&PodCharge> {
        self.running_in(namespace)?.pod_charge(id)
    }

    /// The sums of all the Pods and claims of a top-level workload.
    pub(crate) fn pods_of(&self, namespace: &str, kind: &'static str, name: &str) -> Sums {
        let sums = self
            .running_in(namespace)
            .and_then(|running| running.by_workload.get(&ObjectId::new(kind, name)));
        sums.map(Sums::without_unsized).unwrap_or_default()
    }

    /// Every live Pod and claim with its namespace and its charge. This scans, so it is for reports.
    pub(crate) fn all_pod_charges(&self) -> impl Iterator<Item = (&str, &ObjectId, &PodCharge)> {
        self.namespaces.iter().flat_map(|(namespace, usage)| {
            let pod_charges = usage.running.iter().flat_map(|running| running.pod_charges());
            pod_charges.map(|(id, pod_charge)| (&**namespace, id, pod_charge))
        })
    }

    /// Recounts the Pods whose grace period is over.
    pub(crate) fn end_pods(&mut self, store: &Store) {
        while self.ending.first().is_some_and(|(ends_at, _)| *ends_at <= self.now) {
            if let Some((_, key)) = self.ending.pop_first()
                && let Some(pods) = self.counted.kind(POD_KIND)
            {
                self.refresh(store, pods, &key);
            }
        }
    }

    pub(crate) fn refresh_with_pods(&mut self, store: &Store, kind: &'static WorkloadKind, key: &Key) {
        let namespace = key.namespace.as_str();
        let id = ObjectId::new(kind.name, &key.name);
        let new = ChargeInputs::of(&id, self.pod_charges(namespace, Reader::as_is(store)));
        let old = self.running_mut(store, namespace).set_inputs(&id, new.clone());
        self.recharge(store, kind, key);
        self.recount(store, namespace, &id);
        if old != new {
            if let Some(ends_at) = old.as_ref().and_then(|inputs| inputs.ends_at) {
                self.ending.remove(&(ends_at, key.clone()));
            }
            if let Some(ends_at) = new.as_ref().and_then(|inputs| inputs.ends_at) {
                self.ending.insert((ends_at, key.clone()));
            }
            for descendant in self.owners(namespace, Reader::as_is(store)).descendants(&id) {
                self.recount(store, namespace, &descendant);
            }
        }
        // A claim counts by the state of the Pods that it is reserved for.
        if let Some(claims) = self
            .counted
            .kind(CLAIM_KIND)
            .filter(|_| kind.name == POD_KIND)
            .and_then(|claims| store.table(&claims.source))
        {
            for (name, _) in claims.rows_with(&key.name, namespace) {
                self.recount(store, namespace, &ObjectId::new(CLAIM_KIND, name));
            }
        }
        let usage = self.namespace_mut(store, namespace);
        usage.running.take_if(|running| running.is_empty());
    }

    fn running_mut(&mut self, store: &Store, namespace: &str) -> &mut Running {
        self.namespace_mut(store, namespace).running.get_or_insert_default()
    }

    fn recount(&mut self, store: &Store, namespace: &str, id: &ObjectId) {
        let (new, waiting) = self.noting_placements(namespace, |usage, hardware| {
            let charges = PodCharges {
                hardware,
                ..usage.pod_charges(namespace, Reader::as_is(store))
            };
            (charges.stored(id).unwrap_or_default(), WaitingPod::of(id, charges))
        });
        let mut workloads = match id.kind {
            POD_KIND => self.set_waiting(namespace, &id.name, waiting),
            _ => Vec::new(),
        };
        if new.as_ref() != self.pod_charge(namespace, id) {
            let old = self.running_mut(store, namespace).set_pod_charge(id, new.clone());
            for sum in [Sum::Regular, Sum::Running] {
                let [before, after] =
                    [&old, &new].map(|charge| charge.as_ref().map_or(Amount::NONE, |charge| &charge.sums[sum]));
                self.replace_in_sum(store, namespace, sum, before, after);
            }
            let is_unallocated =
                |charge: &Option<PodCharge>| charge.as_ref().is_some_and(|own| !own.unallocated.is_zero());
            if is_unallocated(&new) {
                self.borrowers.unallocated.insert((namespace.into(), id.clone()));
            } else if is_unallocated(&old) {
                self.borrowers.unallocated.remove(&(namespace.into(), id.clone()));
            }
            self.borrowers.note_unbound(namespace, id, [&old, &new], self.now);
            workloads.extend(old.into_iter().chain(new).map(|charge| charge.workload));
        }
        for workload in workloads {
            if let Some(kind) = self.counted.kind(workload.kind) {
                self.recharge(store, kind, &Key::new(namespace, &workload.name));
            }
        }
    }
}
