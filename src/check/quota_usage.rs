//! Each GPUQuota's use, reservations and largest consumers.

use std::cmp::Reverse;
use std::io::{self, Write};
use std::path::PathBuf;

use admitd_webhooks::k8s::resource::Key;
use admitd_webhooks::k8s::text::listed;
use admitd_webhooks::quota::charge::Charge;
use admitd_webhooks::quota::gpu_quota::Quota;
use admitd_webhooks::quota::ledger::Ledger;
use admitd_webhooks::quota::usage::Usage;
use admitd_webhooks::quota::view::ViewSpec;
use admitd_webhooks::view::{Reader, Source, View};
use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::Serialize;

use super::manifest::Kinds;
use super::offline::load_state;
use super::table::write_table;
use crate::kube::{Cluster, snapshot};
use crate::quota::ledger;

const BAR_WIDTH: u64 = 20;
const CONSUMERS_IN_JSON: usize = 5;
const CONSUMERS_IN_TABLE: usize = 3;
const HEADER: [&str; 6] = ["QUOTA", "GPUS", "USE", "RESERVED", "VRAM GIB", "LARGEST"];

pub struct QuotaReport {
    pub quotas: Vec<QuotaUsage>,
    /// One for each unreadable quota. Those have no row, as their limits are not known.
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
        let stored =
            stored.with_context(|| format!("cannot read the ledger, ConfigMap {own_namespace}/{}", ledger::NAME))?;
        let view = snapshot(cluster, spec).await?;
        Ok(Self::new(&view, stored.ledger))
    }

    pub fn of_files(paths: &[PathBuf], spec: &ViewSpec) -> Result<Self> {
        Ok(Self::new(&view_of_files(paths, spec)?, Ledger::default()))
    }

    fn new(view: &View, ledger: Ledger) -> Self {
        Self {
            quotas: usage_of_quotas(view, ledger),
            warnings: unreadable_quotas(view),
        }
    }

    pub fn write_table(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.quotas.is_empty() {
            return writeln!(out, "There are no GPUQuotas.");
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

fn unreadable_quotas(view: &View) -> Vec<String> {
    let Some(quotas) = view.store().table(&Source::of::<Quota>()) else {
        return Vec::new();
    };
    let mut warnings = Vec::new();
    for (key, row) in quotas.rows() {
        if let Some(fault) = row.fault() {
            warnings.push(format!(
                "GPUQuota {key} is unreadable at {fault}; nothing under it can grow"
            ));
        }
    }
    warnings
}

fn usage_of_quotas(view: &View, mut ledger: Ledger) -> Vec<QuotaUsage> {
    let Some(usage) = view.usage() else {
        return Vec::new();
    };
    // Only to drop the entries that are resolved.
    ledger.step(view, &[], Timestamp::now());
    let reservations = ledger.reservations();
    let mut quotas = Vec::new();
    for (key, _, quota, used) in view.quotas() {
        quotas.push(QuotaUsage {
            gpu_count: quota.spec.gpu_limit(),
            vram_bytes: quota.spec.vram_limit(),
            used,
            reserved: reservations.under(quota, usage, Reader::as_is(view.store()), |_, _, _| false),
            admission_denials: quota.status.admission_denials.unwrap_or(0),
            largest_consumers: largest_consumers(usage, &key),
            namespace: key.namespace,
            name: key.name,
        });
    }
    quotas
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
        let mut largest = Vec::new();
        for consumer in self.largest_consumers.iter().take(CONSUMERS_IN_TABLE) {
            largest.push(format!(
                "{}/{} ({})",
                consumer.namespace, consumer.name, consumer.charge.gpus
            ));
        }
        [
            format!("{}/{}", self.namespace, self.name),
            format!("{}/{}", self.used.gpus, self.gpu_count),
            self.bar(),
            self.reserved.gpus.to_string(),
            vram,
            listed(largest),
        ]
    }

    /// `#` is used, `+` reserved; a final `!` means over the limit.
    fn bar(&self) -> String {
        let used_and_reserved = self.used + self.reserved;
        let used_width = self.width_of(self.used.gpus);
        let taken_width = self.width_of(used_and_reserved.gpus);
        let used = "#".repeat(used_width);
        let reserved = "+".repeat(taken_width - used_width);
        let free = ".".repeat(BAR_WIDTH as usize - taken_width);
        let over = if self.used.gpus > self.gpu_count { "!" } else { "" };
        format!("[{used}{reserved}{free}]{over}")
    }

    fn width_of(&self, gpus: u64) -> usize {
        let width = gpus.saturating_mul(BAR_WIDTH).div_ceil(self.gpu_count.max(1));
        width.min(BAR_WIDTH) as usize
    }
}

fn gib(bytes: u64) -> String {
    format!("{:.0}", bytes as f64 / f64::from(1 << 30))
}
