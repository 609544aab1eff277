//! Each quota's use, reservations and largest consumers.

mod figures;
pub mod tenant;
mod tree;

use std::cmp::Reverse;
use std::io::{self, Write};
use std::path::PathBuf;

use admitd_webhooks::k8s::resource::Key;
use admitd_webhooks::k8s::text::listed;
use admitd_webhooks::quota::amount::{ByMeasure, Measure};
use admitd_webhooks::quota::charge::Charge;
use admitd_webhooks::quota::cluster_quota::ClusterQuota;
use admitd_webhooks::quota::ledger::Ledger;
use admitd_webhooks::quota::terms::source_of;
use admitd_webhooks::quota::usage::{Summary, Usage};
use admitd_webhooks::quota::view::ViewSpec;
use admitd_webhooks::view::View;
use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::Serialize;

use self::tree::ClusterQuotaUsage;
use super::bar::bar;
use super::manifest::Kinds;
use super::offline::load_state;
use super::table::write_table;
use crate::kube::{Cluster, snapshot};
use crate::quota::ledger;

const CONSUMERS_IN_JSON: usize = 5;
const CONSUMERS_IN_TABLE: usize = 3;
const HEADER: [&str; 6] = ["QUOTA", "GPUS", "USE", "RESERVED", "VRAM GIB", "LARGEST"];

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct QuotaReport {
    /// The readable GPUQuotas.
    quotas: Vec<QuotaUsage>,
    cluster_quotas: Vec<ClusterQuotaUsage>,
    #[serde(skip)]
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct QuotaUsage {
    namespace: String,
    name: String,
    gpu_count: u64,
    vram_bytes: Option<u64>,
    used: Charge,
    reserved: Charge,
    admission_denials: i64,
    largest_consumers: Vec<Consumer>,
}

#[derive(Serialize)]
struct Consumer {
    resource: &'static str,
    namespace: String,
    name: String,
    #[serde(flatten)]
    charge: Charge,
}

impl QuotaReport {
    pub async fn of_cluster(cluster: &Cluster, own_namespace: &str, spec: &ViewSpec) -> Result<Self> {
        // The ledger first: a view that is listed later has reached its watermark.
        let stored = ledger::read(cluster, own_namespace).await;
        let stored = stored.with_context(|| {
            let name = ledger::NAME;
            format!("cannot read the ledger, ConfigMap {own_namespace}/{name} (with a tenant's rights, pass -n)")
        })?;
        let view = snapshot(cluster, spec).await?;
        let mut report = Self::new(&view, stored.ledger);
        report.warnings.extend(disagreement(&view));
        Ok(report)
    }

    pub fn of_files(paths: &[PathBuf], spec: &ViewSpec) -> Result<Self> {
        Ok(Self::new(&view_of_files(paths, spec)?, Ledger::default()))
    }

    fn new(view: &View, mut ledger: Ledger) -> Self {
        let mut report = Self::default();
        let Some(usage) = view.usage() else { return report };
        // A view that is listed is never behind.
        let _ = ledger.catch_up(view, Timestamp::now());
        let mut reserved = usage.reserved_by_quota(&ledger.reservations(), view.store());
        for (key, _, quota, used) in view.quotas() {
            report.quotas.push(QuotaUsage {
                gpu_count: quota.spec.gpu_limit(),
                vram_bytes: quota.spec.vram_limit(),
                used,
                reserved: charge_of(&reserved.remove(&key).unwrap_or_default()),
                admission_denials: quota.status.admission_denials.unwrap_or(0),
                largest_consumers: largest_consumers(usage, &key),
                namespace: key.namespace,
                name: key.name,
            });
        }
        for summary in usage.quota_keys().iter().filter_map(|key| usage.summary(key)) {
            let key = &summary.key;
            if let Some((_, problem)) = &summary.problem {
                report
                    .warnings
                    .push(format!("{} {key} {problem}", source_of(key).resource.kind));
            }
            if key.namespace.is_empty() {
                let reserved = reserved.remove(key).unwrap_or_default();
                let consumers = largest_consumers(usage, key);
                report
                    .cluster_quotas
                    .push(ClusterQuotaUsage::new(&summary, &reserved, consumers));
            }
        }
        report
    }

    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.quotas.is_empty() && self.cluster_quotas.is_empty() {
            return writeln!(out, "There are no GPUQuotas and no ClusterGPUQuotas.");
        }
        if !self.cluster_quotas.is_empty() {
            tree::write(&self.cluster_quotas, out)?;
        }
        if self.quotas.is_empty() {
            return Ok(());
        }
        if !self.cluster_quotas.is_empty() {
            writeln!(out)?;
        }
        write_table(HEADER, self.quotas.iter().map(QuotaUsage::cells), out)
    }
}

/// An object that cannot be read is an error, as the sums would be wrong without it.
pub fn view_of_files(paths: &[PathBuf], spec: &ViewSpec) -> Result<View> {
    let (view, unreadable) = load_state(paths, spec, &mut Kinds::default(), drop)?;
    match unreadable.into_iter().next() {
        Some(fault) => Err(fault.into()),
        None => Ok(view),
    }
}

/// With another config than the server's, these are not the figures that it decides by.
fn disagreement(view: &View) -> Option<String> {
    let usage = view.usage()?;
    let differs = |summary: &Summary| {
        let stored = ClusterQuota::stored_status(&summary.key.name, view.store());
        stored.is_some_and(|(_, status)| status.used.gpus.is_some() && status.used != summary.status().used)
    };
    let keys = usage.quota_keys();
    let cluster_quotas = keys.iter().filter(|key| key.namespace.is_empty());
    let quota = cluster_quotas.filter_map(|key| usage.summary(key)).find(differs)?.key;
    Some(format!(
        "the status of {quota} shows other usage; unless that has just changed, pass the server's --config"
    ))
}

fn charge_of(numbers: &ByMeasure) -> Charge {
    let number = |measure| numbers.get(&measure).copied().unwrap_or(0);
    Charge {
        gpus: number(Measure::Gpus),
        vram_bytes: number(Measure::Memory),
    }
}

/// `chat/assistant (4), research/qwen (2)`.
fn list_of(consumers: &[Consumer]) -> String {
    let describe = |consumer: &Consumer| format!("{}/{} ({})", consumer.namespace, consumer.name, consumer.charge.gpus);
    listed(consumers.iter().take(CONSUMERS_IN_TABLE).map(describe))
}

fn largest_consumers(usage: &Usage, quota: &Key) -> Vec<Consumer> {
    let mut workloads = usage.workloads_under(quota);
    workloads.sort_by_key(|(resource, key, charge)| {
        (Reverse(charge.gpus), Reverse(charge.vram_bytes), key.clone(), *resource)
    });
    let mut consumers = Vec::new();
    for (resource, key, charge) in workloads.into_iter().take(CONSUMERS_IN_JSON) {
        consumers.push(Consumer {
            resource,
            namespace: key.namespace,
            name: key.name,
            charge,
        });
    }
    consumers
}

impl QuotaUsage {
    fn cells(&self) -> [String; HEADER.len()] {
        let vram = match self.vram_bytes {
            Some(limit) => format!("{}/{}", gib(self.used.vram_bytes), gib(limit)),
            None => "-".into(),
        };
        [
            format!("{}/{}", self.namespace, self.name),
            format!("{}/{}", self.used.gpus, self.gpu_count),
            bar(self.used.gpus, self.reserved.gpus, self.gpu_count),
            self.reserved.gpus.to_string(),
            vram,
            list_of(&self.largest_consumers),
        ]
    }
}

fn gib(bytes: u64) -> String {
    format!("{:.0}", bytes as f64 / f64::from(1 << 30))
}
