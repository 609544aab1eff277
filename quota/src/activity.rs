//! Whether GPUs are busy or idle, from what the vendors' exporters say. What is not known is never idle.
//!
//! ```text
//! an exporter's text ──readings──▶ a Round ──▶ each Pod's and workload's activity ──rules──▶ notices and stops
//! ```

pub mod readings;
pub mod rules;

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use admitd_core::k8s::resource::Key;
use admitd_core::store::{Reader, Row};
use jiff::Timestamp;

use self::readings::{Reading, State};
use crate::amount::Amount;
use crate::api::budget::{Decimal, Metered};
use crate::meter::{Billing, billed_devices};
use crate::requests::exporter::{EXPORTER, ExporterPod, usual_exporters};
use crate::usage::UsageView;
use crate::usage::activity::{GpuStates, NamespaceActivity, PodActivity};
use crate::usage::pod_charge::PodCharges;
use crate::workload::kinds::pod::LivePod;
use crate::workload::kinds::resource_claim::ResourceClaim;
use crate::workload::owner_reference::{CLAIM_KIND, ObjectId, POD_KIND};

/// What one scrape of all exporters has shown: by namespace and Pod, the state of each device.
#[derive(Default)]
pub struct Round(HashMap<Box<str>, HashMap<Box<str>, Devices>>);

#[derive(Default)]
struct Devices {
    /// By a hash of the device's id.
    states: Vec<(u64, State)>,
    has_mig_slices: bool,
}

fn hash(text: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(text)
}

fn pod_row<'a>(view: UsageView<'a>, namespace: &str, name: &str) -> Option<(&'a Row, &'a LivePod)> {
    let row = view
        .store
        .table(&view.usage.counted().kind(POD_KIND)?.source)?
        .row(namespace, name)?;
    Some((row, row.typed()?))
}

impl UsageView<'_> {
    /// The exporters' Pods by namespace, each with whether it is believed. None while the Pods cannot be relied on.
    ///
    /// A namespace with one of the usual names may be a team's. If it has a quota, the config must name it.
    pub fn exporters(&self) -> Vec<(String, &ExporterPod, bool)> {
        let counted = self.usage.counted();
        let pods = counted.kind(POD_KIND).and_then(|kind| self.store.table(&kind.source));
        let Some(pods) = pods.filter(|table| table.health().is_reliable()) else {
            return Vec::new();
        };
        let are_named = counted.gpu_settings.exporters != usual_exporters();
        let describe = |Key { namespace, name }| {
            let is_believed = are_named || !self.usage.has_own_quota(&namespace, self.store);
            let exporter = pods.row(&namespace, &name)?.typed()?;
            Some((namespace, exporter, is_believed))
        };
        pods.indexed(EXPORTER, None).into_iter().filter_map(describe).collect()
    }
}

impl Round {
    /// Takes the readings of the exporter on `node`, as far as they are about Pods on that Node.
    pub fn add(&mut self, node: &str, readings: Vec<Reading>, view: UsageView) {
        for reading in readings {
            let is_here = |(row, pod): (&Row, &LivePod)| {
                pod.node.as_deref() == Some(node) && (reading.pod_uid.is_empty() || *row.uid == reading.pod_uid)
            };
            if !pod_row(view, &reading.namespace, &reading.pod).is_some_and(is_here) {
                continue;
            }
            let devices = self
                .0
                .entry(reading.namespace.into())
                .or_default()
                .entry(reading.pod.into())
                .or_default();
            devices.has_mig_slices |= reading.is_mig_slice;
            let id = hash(&reading.device);
            // Two exporters may run on one Node.
            match devices.states.iter_mut().find(|(own, _)| *own == id) {
                Some((_, state)) => *state = reading.state.max(*state),
                None => devices.states.push((id, reading.state)),
            }
        }
    }

    /// The namespaces whose activity this round may change.
    pub fn namespaces(&self, view: UsageView) -> Vec<Box<str>> {
        let no_longer_known = view.usage.activity().keys().filter(|name| !self.0.contains_key(*name));
        self.0.keys().chain(no_longer_known).cloned().collect()
    }

    /// The activity of `namespace` after this round, which goes on from that in `view`.
    pub fn activity_in(
        &self,
        namespace: &str,
        view: UsageView,
        billing: &Billing,
        now: Timestamp,
    ) -> NamespaceActivity {
        let mut new = NamespaceActivity::default();
        let pods = view
            .usage
            .counted()
            .kind(POD_KIND)
            .and_then(|kind| view.store.table(&kind.source));
        let (Some(read), Some(pods)) = (self.0.get(namespace), pods) else {
            return new;
        };
        let old = view.usage.activity().get(namespace);
        let charges = view.usage.pod_charges(namespace, Reader::as_is(view.store));
        for (name, row) in pods.rows_in(namespace) {
            let Some(pod) = row
                .typed::<LivePod>()
                .filter(|pod| pod.node.is_some() && charges.is_live(pod))
            else {
                continue;
            };
            let amount = gpus_of(pod, charges);
            // A Pod that is stopping does nothing that anyone should be told of.
            let devices = read.get(name).filter(|_| pod.ends_at.is_none());
            let gpus = states_of(amount.gpus(), devices);
            if gpus.busy + gpus.idle > 0 {
                let before = old
                    .and_then(|old| old.pods.get(name))
                    .filter(|before| before.uid == row.uid);
                let known_since = before.map_or(now, |before| before.known_since);
                new.pods.insert(
                    name.into(),
                    PodActivity {
                        uid: row.uid.clone(),
                        gpus,
                        known_since,
                    },
                );
            }
            let top_level = charges.owners.top_level(pod.owner.as_ref()).unwrap_or_default();
            let workload = new
                .workloads
                .entry(top_level.unwrap_or_else(|| ObjectId::new(POD_KIND, name)))
                .or_default();
            workload.gpus += gpus;
            workload.amount += amount;
            workload.has_mig_slices |= devices.is_some_and(|devices| devices.has_mig_slices);
            workload.pods_hash = workload.pods_hash.wrapping_add(hash(&row.uid));
            if let Some(cost) = hourly_cost(name, pod, charges, billing) {
                workload.hourly_cost = Some(workload.hourly_cost.unwrap_or_default().plus(cost));
            }
        }
        new.workloads
            .retain(|_, workload| workload.gpus.busy + workload.gpus.idle > 0);
        for (id, workload) in new
            .workloads
            .iter_mut()
            .filter(|(_, own)| own.gpus.idle == own.gpus.all)
        {
            let before = old
                .and_then(|old| old.workloads.get(id))
                .filter(|before| before.pods_hash == workload.pods_hash);
            workload.idle_since = before.and_then(|before| before.idle_since).or(Some(now));
        }
        new
    }
}

fn gpus_of(pod: &LivePod, charges: PodCharges) -> Amount {
    let allocated = |name| {
        let claim = charges
            .owners
            .row(&ObjectId::new(CLAIM_KIND, name))?
            .typed::<ResourceClaim>()?;
        Some(claim.allocation.as_ref()?.charge(charges.hardware))
    };
    pod.claims().filter_map(allocated).sum::<Amount>() + pod.demand.charge(pod.placed(charges.hardware))
}

/// The states of a Pod's `all` GPUs. A GPU without a series is unknown, as on a partitioned AMD card.
fn states_of(all: u64, devices: Option<&Devices>) -> GpuStates {
    let count = |wanted| {
        devices
            .iter()
            .flat_map(|own| &own.states)
            .filter(|(_, state)| *state == wanted)
            .count() as u64
    };
    let busy = count(State::Busy).min(all);
    GpuStates {
        all,
        busy,
        idle: count(State::Idle).min((all - busy).saturating_sub(count(State::Unknown))),
    }
}

fn hourly_cost(name: &str, pod: &LivePod, charges: PodCharges, billing: &Billing) -> Option<Decimal> {
    let cost = |(model, millionths): (Arc<str>, u64)| {
        let price = billing.discounted(*billing.prices.get(&*model)?, pod.marks.is_preemptible);
        Some(Metered::at(Some(price), u128::from(millionths) * 3600).cost)
    };
    billed_devices(name, pod, charges)
        .filter_map(cost)
        .reduce(Decimal::plus)
}
