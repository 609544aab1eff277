//! The workloads and the Pods behind a quota's totals. These scan, so they are for commands and not for decisions.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use admitd_core::k8s::quota_id::QuotaId;
use admitd_core::store::Table;
use serde::Serialize;

use crate::amount::{Amount, ByMeasure, Measure};
use crate::requests::resource_names::is_size;
use crate::usage::UsageView;
use crate::workload::kind::Role;
use crate::workload::kinds::pod::LivePod;

/// GPUs and their memory, as JSON output has them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Charge {
    /// Whole devices, slices and fractional GPUs alike.
    pub gpus: u64,
    pub vram_bytes: u64,
}

impl From<&Amount> for Charge {
    fn from(amount: &Amount) -> Self {
        Self {
            gpus: amount.gpus(),
            vram_bytes: amount.bytes(),
        }
    }
}

impl From<&ByMeasure> for Charge {
    fn from(numbers: &ByMeasure) -> Self {
        let [gpus, vram_bytes] =
            [Measure::Gpus, Measure::Memory].map(|measure| numbers.get(&measure).copied().unwrap_or(0));
        Self { gpus, vram_bytes }
    }
}

/// A workload, a Pod or a ResourceClaim, and what it is charged.
#[derive(Serialize)]
pub struct Consumer {
    /// The object's resource, as `plural.group`.
    pub resource: &'static str,
    pub namespace: String,
    pub name: String,
    #[serde(flatten)]
    pub charge: Charge,
}

/// A top-level workload in the namespace of one of its Pods.
#[derive(Serialize)]
pub struct WorkloadName {
    pub resource: &'static str,
    pub name: String,
}

/// An extended resource that does not count as a GPU, and how much of it is in use.
#[derive(Default, Serialize)]
pub struct OtherResource {
    pub resource: String,
    pub pods: u64,
    pub devices: u64,
}

impl UsageView<'_> {
    /// The extended resources that Nodes offer and live Pods use, but that do not count as GPUs.
    pub fn other_resources(&self) -> Vec<OtherResource> {
        let hardware = self.usage.hardware();
        let offered: BTreeSet<&str> = hardware
            .nodes
            .nodes()
            .flat_map(|node| &node.resources)
            .map(AsRef::as_ref)
            .collect();
        let tables = self
            .usage
            .counted()
            .kinds
            .iter()
            .filter(|kind| matches!(kind.role, Role::Pod))
            .filter_map(|kind| self.store.table(&kind.source));
        let pods = tables
            .flat_map(Table::rows)
            .filter_map(|(_, row)| row.typed::<LivePod>());

        let mut by_name: BTreeMap<&str, OtherResource> = BTreeMap::new();
        for pod in pods.filter(|pod| pod.is_live(self.usage.now(), hardware.nodes)) {
            for (resource, count) in pod.demand.requests.counts() {
                if offered.contains(resource) && !hardware.is_gpu(resource) && !is_size(resource) {
                    let used = by_name.entry(resource).or_default();
                    used.resource = resource.into();
                    used.pods += 1;
                    used.devices = used.devices.saturating_add(count);
                }
            }
        }
        by_name.into_values().collect()
    }

    /// Every top-level workload that uses some of `quota`, the largest first.
    pub fn workloads_under(&self, quota: &QuotaId) -> Vec<Consumer> {
        let mut workloads = Vec::new();
        for namespace in self.usage.namespaces_under(quota) {
            workloads.extend(
                self.usage
                    .charges_in(namespace)
                    .map(|(resource, name, charge)| Consumer {
                        resource,
                        namespace: namespace.into(),
                        name: name.into(),
                        charge: charge.into(),
                    }),
            );
        }
        workloads.sort_by_cached_key(
            |Consumer {
                 resource,
                 namespace,
                 name,
                 charge,
             }| {
                (
                    Reverse((charge.gpus, charge.vram_bytes)),
                    namespace.clone(),
                    name.clone(),
                    *resource,
                )
            },
        );
        workloads
    }

    /// Every live Pod and ResourceClaim that has GPUs, with the top-level workload that it counts for.
    pub fn pods_and_claims(&self) -> Vec<(Consumer, WorkloadName)> {
        let mut all = Vec::new();
        for (namespace, id, pod_charge) in self.usage.all_pod_charges() {
            let consumer = Consumer {
                resource: id.kind,
                namespace: namespace.into(),
                name: id.name.to_string(),
                charge: Charge::from(&pod_charge.wanted()),
            };
            let workload = WorkloadName {
                resource: pod_charge.workload.kind,
                name: pod_charge.workload.name.to_string(),
            };
            all.push((consumer, workload));
        }
        all
    }
}
