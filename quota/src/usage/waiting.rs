//! The Pods that wait behind the gate `admitd.dev/quota`, in the order in which they get room.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::Usage;
use super::pod_charge::{PodCharge, PodCharges};
use crate::amount::Amount;
use crate::priority::Priority;
use crate::workload::demand::Demand;
use crate::workload::kinds::pod::LivePod;
use crate::workload::owner_reference::{ObjectId, POD_KIND};

/// A Pod's place among all that wait. The least goes first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// Whether the Pod is more than its workload declares, as the surge of a rollout is.
    pub is_beyond_declared: bool,
    priority: Reverse<Priority>,
    pub since: Timestamp,
    pub namespace: Box<str>,
    pub pod: Box<str>,
    pub workload: ObjectId,
}

#[derive(Clone, Debug, PartialEq)]
pub struct WaitingPod {
    pub since: Timestamp,
    /// The Pod's charge once the gate is off.
    pub charge: PodCharge,
}

/// The waiting Pods of one top-level workload.
#[derive(Debug, Default)]
pub struct WaitingWorkload {
    /// The names of the Pods, the oldest first.
    pub pods: BTreeSet<(Timestamp, Box<str>)>,
    pub total: Amount,
    place: Option<Place>,
}

/// The waiting Pods of one namespace.
#[derive(Debug, Default)]
pub struct Waiting {
    pub pods: BTreeMap<Box<str>, WaitingPod>,
    pub workloads: BTreeMap<ObjectId, WaitingWorkload>,
    /// The place of the oldest Pod of each workload.
    pub places: BTreeSet<Place>,
    pub total: Amount,
}

impl WaitingPod {
    /// `None` unless `id` is a Pod that waits.
    pub(super) fn of(id: &ObjectId, charges: PodCharges) -> Option<Self> {
        let pod = charges
            .owners
            .row(id)?
            .typed::<LivePod>()
            .filter(|pod| pod.gates.quota && pod.ends_at.is_none())?;
        let charge = charges.of(id, Some(&pod.without_quota_gate())).unwrap_or_default();
        // A Pod whose devices no longer count as GPUs must be let go too.
        let nothing = || PodCharge::none(id.clone());
        Some(Self {
            since: pod.created,
            charge: charge.unwrap_or_else(nothing),
        })
    }
}

impl Waiting {
    fn add(&mut self, name: &str, pod: WaitingPod) {
        let workload = self.workloads.entry(pod.charge.workload.clone()).or_default();
        workload.pods.insert((pod.since, name.into()));
        workload.total += pod.charge.wanted();
        self.total += pod.charge.wanted();
        self.pods.insert(name.into(), pod);
    }

    fn remove(&mut self, name: &str) -> Option<WaitingPod> {
        let pod = self.pods.remove(name)?;
        let workload = self.workloads.get_mut(&pod.charge.workload)?;
        workload.pods.remove(&(pod.since, name.into()));
        workload.total -= &pod.charge.wanted();
        self.total -= &pod.charge.wanted();
        if let Some(place) = workload.place.take() {
            self.places.remove(&place);
        }
        if workload.pods.is_empty() {
            self.workloads.remove(&pod.charge.workload);
        }
        Some(pod)
    }
}

impl Usage {
    /// Each namespace that has regular Pods that wait.
    pub fn waiting(&self) -> &BTreeMap<Box<str>, Waiting> {
        &self.waiting[0]
    }

    /// Each namespace that has preemptible Pods that wait.
    pub fn waiting_for_spare(&self) -> &BTreeMap<Box<str>, Waiting> {
        &self.waiting[1]
    }

    pub fn waiting_in(&self, namespace: &str, is_preemptible: bool) -> Option<&Waiting> {
        self.waiting[usize::from(is_preemptible)].get(namespace)
    }

    /// The place of `pod`, whose workload has `demand`.
    pub(crate) fn place_of(&self, namespace: &str, name: &str, pod: &WaitingPod, demand: &Demand) -> Place {
        let PodCharge { workload, sums, .. } = &pod.charge;
        let with_pod = self.pods_of(namespace, workload.kind, &workload.name).plus(sums);
        // A Pod that waits only for a preemption is charged already.
        let is_charged = self.pod_charge(namespace, &ObjectId::new(POD_KIND, name)).is_some();
        Place {
            is_beyond_declared: !is_charged && !pod.charge.is_preemptible && with_pod.largest().exceeds(&demand.charge),
            priority: Reverse(demand.priority),
            since: pod.since,
            namespace: namespace.into(),
            pod: name.into(),
            workload: workload.clone(),
        }
    }

    /// Notes whether a Pod waits. Returns the workloads whose places must be [updated](Self::update_place).
    pub(super) fn set_waiting(&mut self, namespace: &str, name: &str, new: Option<WaitingPod>) -> Vec<ObjectId> {
        let mut workloads = Vec::new();
        for (all, is_preemptible) in self.waiting.iter_mut().zip([false, true]) {
            let new = new.as_ref().filter(|pod| pod.charge.is_preemptible == is_preemptible);
            if new == all.get(namespace).and_then(|waiting| waiting.pods.get(name)) {
                continue;
            }
            let waiting = all.entry(namespace.into()).or_default();
            let old = waiting.remove(name);
            workloads.extend(old.iter().chain(new).map(|pod| pod.charge.workload.clone()));
            if let Some(new) = new {
                waiting.add(name, new.clone());
            } else if waiting.pods.is_empty() {
                all.remove(namespace);
            }
        }
        if workloads.is_empty() {
            return workloads;
        }
        self.revision += 1;
        if let Some(usage) = self.namespaces.get_mut(namespace) {
            usage.revision = self.revision;
        }
        workloads
    }

    pub(super) fn update_place(
        &mut self,
        namespace: &str,
        kind: &'static str,
        name: &str,
        demand: &Demand,
        is_preemptible: bool,
    ) -> Option<()> {
        let waiting = self.waiting_in(namespace, is_preemptible)?;
        let id = ObjectId::new(kind, name);
        let (_, oldest) = waiting.workloads.get(&id)?.pods.first()?;
        let place = self.place_of(namespace, oldest, waiting.pods.get(oldest)?, demand);

        let waiting = self.waiting[usize::from(is_preemptible)].get_mut(namespace)?;
        let old = waiting.workloads.get_mut(&id)?.place.replace(place.clone());
        if old.as_ref() != Some(&place) {
            old.map(|old| waiting.places.remove(&old));
            waiting.places.insert(place);
            self.revision += 1;
        }
        Some(())
    }
}
