//! Each quota's use, reservations and largest consumers.

pub mod figures;
pub mod tenant;
mod tree;

use std::io::{self, Write};
use std::path::PathBuf;

use admitd_core::k8s::text::listed;
use admitd_quota::api::cluster_gpu_quota::ClusterGpuQuota;
use admitd_quota::ledger::Ledger;
use admitd_quota::report::overview::{ClusterQuotaUsage, GpuQuotaUsage, Overview};
use admitd_quota::report::workloads::Consumer;
use admitd_webhooks::view::{View, ViewSpec};
use anyhow::{Context, Result};

use super::bar::bar;
use super::table::write_table;
use crate::kube::Cluster;
use crate::live::snapshot::snapshot;
use crate::manifest::state::view_of_files;
use crate::quota::ledger;

const CONSUMERS_IN_TABLE: usize = 3;
const HEADER: [&str; 6] = ["QUOTA", "GPUS", "USE", "RESERVED", "VRAM GIB", "LARGEST"];

pub async fn of_cluster(cluster: &Cluster, own_namespace: &str, spec: &ViewSpec) -> Result<Overview> {
    // The ledger first: a view that is listed later has reached its watermark.
    let stored = ledger::read(cluster, own_namespace).await;
    let stored = stored.with_context(|| {
        let name = ledger::NAME;
        format!("cannot read the ledger, ConfigMap {own_namespace}/{name} (with a tenant's rights, pass -n)")
    })?;
    let view = snapshot(cluster, spec).await?;
    let mut overview = overview(&view, stored.ledger);
    overview.warnings.extend(disagreement(&overview, &view));
    Ok(overview)
}

pub fn of_files(paths: &[PathBuf], spec: &ViewSpec) -> Result<Overview> {
    Ok(overview(&view_of_files(paths, spec)?, Ledger::default()))
}

fn overview(view: &View, ledger: Ledger) -> Overview {
    view.usage_view()
        .map(|view| Overview::new(view, ledger))
        .unwrap_or_default()
}

/// A warning if a quota's status differs from our sums, which means that the server has another config.
fn disagreement(overview: &Overview, view: &View) -> Option<String> {
    let differs = |quota: &&ClusterQuotaUsage| {
        let stored = ClusterGpuQuota::stored_status(&quota.name, view.store());
        stored.is_some_and(|(_, _, status)| status.used.gpus.is_some() && status.used != quota.status.used)
    };
    let name = &overview.cluster_quotas.iter().find(differs)?.name;
    Some(format!(
        "the status of {name} shows other usage; unless that has just changed, pass the server's --config"
    ))
}

pub fn write_text(overview: &Overview, out: &mut dyn Write) -> io::Result<()> {
    let Overview {
        quotas, cluster_quotas, ..
    } = overview;
    if quotas.is_empty() && cluster_quotas.is_empty() {
        return writeln!(out, "There are no GPUQuotas and no ClusterGPUQuotas.");
    }
    if !cluster_quotas.is_empty() {
        tree::write(cluster_quotas, out)?;
    }
    if quotas.is_empty() {
        return Ok(());
    }
    if !cluster_quotas.is_empty() {
        writeln!(out)?;
    }
    write_table(HEADER, quotas.iter().map(cells), out)
}

fn cells(quota: &GpuQuotaUsage) -> [String; HEADER.len()] {
    let vram = match quota.vram_bytes {
        Some(limit) => format!("{}/{}", gib(quota.used.vram_bytes), gib(limit)),
        None => "-".into(),
    };
    [
        format!("{}/{}", quota.namespace, quota.name),
        format!("{}/{}", quota.used.gpus, quota.gpu_count),
        bar(quota.used.gpus, quota.reserved.gpus, quota.gpu_count),
        quota.reserved.gpus.to_string(),
        vram,
        list_of(&quota.largest_consumers),
    ]
}

/// The largest workloads as text, such as `chat/assistant (4), research/qwen (2)`.
fn list_of(consumers: &[Consumer]) -> String {
    let describe = |consumer: &Consumer| format!("{}/{} ({})", consumer.namespace, consumer.name, consumer.charge.gpus);
    listed(consumers.iter().take(CONSUMERS_IN_TABLE).map(describe))
}

fn gib(bytes: u64) -> String {
    format!("{:.0}", bytes as f64 / f64::from(1 << 30))
}
