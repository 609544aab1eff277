//! All quotas with their reservations and their largest workloads, as `admitd quota -o json` prints them.

use std::collections::BTreeMap;

use admitd_core::k8s::quota_id::QuotaId;
use jiff::civil::Date;
use serde::Serialize;

use super::summary::Summary;
use super::workloads::{Charge, Consumer};
use crate::amount::{Amount, ByMeasure, Measure};
use crate::api::budget::{Consumption, MonthlyBudget};
use crate::api::cluster_gpu_quota::{Amounts, ClusterGpuQuota, ClusterGpuQuotaStatus, PreemptionFields, QuotaMode};
use crate::api::gpu_quota::GpuQuota;
use crate::ledger::Ledger;
use crate::tree::spec::{row_of, source_of};
use crate::usage::UsageView;

const CONSUMERS_SHOWN: usize = 5;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    /// The readable GPUQuotas.
    pub quotas: Vec<GpuQuotaUsage>,
    pub cluster_quotas: Vec<ClusterQuotaUsage>,
    /// A line for each quota that does not work as it is written.
    #[serde(skip)]
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GpuQuotaUsage {
    pub namespace: String,
    pub name: String,
    pub gpu_count: u64,
    pub vram_bytes: Option<u64>,
    pub used: Charge,
    pub reserved: Charge,
    pub admission_denials: i64,
    pub largest_consumers: Vec<Consumer>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterQuotaUsage {
    pub name: String,
    pub parent: Option<String>,
    pub default: bool,
    pub mode: QuotaMode,
    #[serde(flatten)]
    pub status: ClusterGpuQuotaStatus,
    #[serde(flatten)]
    pub preemptions: PreemptionFields,
    pub reserved: Amounts,
    pub budget: MonthlyBudget,
    pub spent: Consumption,
    /// The day on which the budget runs out at the present rate, if that is in this month.
    pub budget_runs_out_on: Option<Date>,
    pub largest_consumers: Vec<Consumer>,
}

impl Overview {
    /// `ledger` must have been read before `view` was listed.
    pub fn new(view: UsageView, mut ledger: Ledger) -> Self {
        // A view that was listed later is never behind.
        let _ = ledger.catch_up(view, view.usage.now());
        let mut reserved = reserved_by_quota(view, &ledger);
        let mut overview = Self::default();
        for summary in view.summaries() {
            let id = &summary.id;
            if let Some((_, problem)) = &summary.problem {
                overview
                    .warnings
                    .push(format!("{} {id} {problem}", source_of(id).resource.kind));
            }
            let reserved = reserved.remove(id).unwrap_or_default().by_measure();
            let mut consumers = view.workloads_under(id);
            consumers.truncate(CONSUMERS_SHOWN);
            if id.is_cluster() {
                let stored = row_of(id, view.store).and_then(|row| row.salvaged::<ClusterGpuQuota>());
                overview.cluster_quotas.push(ClusterQuotaUsage {
                    preemptions: stored.map(|stored| stored.preemptions.clone()).unwrap_or_default(),
                    ..ClusterQuotaUsage::new(&summary, &reserved, consumers)
                });
            } else if let Some(stored) = row_of(id, view.store).and_then(|row| row.data()) {
                overview
                    .quotas
                    .push(GpuQuotaUsage::new(&summary, stored, &reserved, consumers));
            }
        }
        overview
    }
}

/// The amount that the writes in flight add to each quota that has some.
fn reserved_by_quota(UsageView { usage, store }: UsageView, ledger: &Ledger) -> BTreeMap<QuotaId, Amount> {
    let mut sums: BTreeMap<QuotaId, Amount> = BTreeMap::new();
    for (namespace, amount) in ledger.reservations().used(usage, |_, _, _| false) {
        for quota in &usage.coverage(namespace, store).quotas {
            *sums.entry(QuotaId::clone(quota)).or_default() += &amount;
        }
    }
    sums
}

impl GpuQuotaUsage {
    fn new(summary: &Summary, stored: &GpuQuota, reserved: &ByMeasure, largest_consumers: Vec<Consumer>) -> Self {
        Self {
            namespace: summary.id.namespace().into(),
            name: summary.id.name().into(),
            gpu_count: Charge::from(&summary.limits).gpus,
            vram_bytes: summary.limits.get(&Measure::Memory).copied(),
            used: Charge::from(&summary.used),
            reserved: reserved.into(),
            admission_denials: stored.status.admission_denials.unwrap_or(0),
            largest_consumers,
        }
    }
}

impl ClusterQuotaUsage {
    fn new(summary: &Summary, reserved: &ByMeasure, largest_consumers: Vec<Consumer>) -> Self {
        Self {
            name: summary.id.name().into(),
            parent: summary.parent.clone(),
            default: summary.is_default,
            mode: summary.mode,
            status: summary.status(),
            preemptions: PreemptionFields::default(),
            reserved: Amounts::from(reserved),
            budget: summary.budget,
            spent: summary.spent,
            budget_runs_out_on: summary.budget_runs_out_on,
            largest_consumers,
        }
    }
}
