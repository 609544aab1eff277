//! `admitd quota`: each GPUQuota's use, reservations and largest consumers.

use std::cmp::Reverse;
use std::io::Write;

use admitd_webhooks::gpu;
use admitd_webhooks::k8s::text::{listed, one_line};
use admitd_webhooks::policy::builtin::quota::gpu_quota::GpuQuota;
use admitd_webhooks::quota::charge::Charge;
use admitd_webhooks::quota::ledger::Ledger;
use admitd_webhooks::quota::view::ViewSpec;
use admitd_webhooks::view::{Reader, Source, View};
use anyhow::{Context, Result};
use serde::Serialize;

use super::flags::{Quota, Style};
use crate::check::manifest::Kinds;
use crate::check::{offline, report};
use crate::config::Settings;
use crate::kube::{Cluster, live_view};
use crate::quota::ledger;

const BAR: u64 = 20;
const LARGEST: usize = 5;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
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

pub async fn run(options: &Quota) -> Result<()> {
    let mut spec = ViewSpec::default();
    spec.extend(
        [],
        Some(
            Settings::load(options.config.config.as_deref())?
                .config
                .builtin::<GpuQuota>()
                .1
                .charge_settings(),
        ),
    );
    let (ledger, view) = if options.state.state.is_empty() {
        let (cluster, namespace) = (
            Cluster::connect(&options.connection).await?,
            options.namespace.resolve(),
        );
        // The ledger first: a view that is listed later has reached its watermark.
        let stored = ledger::read(&cluster, &namespace).await;
        let stored =
            stored.with_context(|| format!("cannot read the ledger, ConfigMap {namespace}/{}", ledger::NAME))?;
        (stored.ledger, live_view::snapshot(&cluster, &spec).await?)
    } else {
        let (view, unreadable) = offline::load_state(&options.state.state, &spec, &mut Kinds::default(), drop)?;
        unreadable.into_iter().next().map_or(Ok(()), Err)?;
        (Ledger::default(), view)
    };
    warn_of_unreadable(&view);
    let (rows, out) = (rows(&view, ledger), &mut std::io::stdout().lock());
    match options.output {
        Style::Json => report::write_json(&serde_json::json!({"quotas": rows}), out)?,
        Style::Text if rows.is_empty() => writeln!(out, "There are no GPUQuotas.")?,
        Style::Text => table(&rows, out)?,
    }
    Ok(())
}

/// They have no row, as their limits are not known.
fn warn_of_unreadable(view: &View) {
    let Some(quotas) = view.store().table(&Source::of::<gpu::Quota>()) else {
        return;
    };
    for (key, row) in quotas.rows() {
        if let Some(fault) = row.fault() {
            let warning = format!("GPUQuota {key} is unreadable at {fault}; nothing under it can grow");
            let _ = writeln!(std::io::stderr(), "warning: {}", one_line(&warning));
        }
    }
}

fn rows(view: &View, mut ledger: Ledger) -> Vec<Row> {
    let Some(usage) = view.usage() else { return Vec::new() };
    // Only to drop the entries that are resolved.
    ledger.step(view, &[], jiff::Timestamp::now());
    let reservations = ledger.reservations();
    let rows = view.quotas().into_iter().map(|(key, _, quota, used)| {
        let mut consumers = usage.workloads_under(&key);
        consumers.sort_by_key(|(kind, key, charge)| (Reverse((charge.gpus, charge.vram_bytes)), key.clone(), *kind));
        let largest = consumers.into_iter().take(LARGEST);
        Row {
            gpu_count: quota.spec.gpu_limit(),
            vram_bytes: quota.spec.vram_limit(),
            used,
            reserved: reservations.under(quota, usage, Reader::as_is(view.store()), |_, _, _| false),
            admission_denials: quota.status.admission_denials.unwrap_or(0),
            largest_consumers: largest
                .map(|(resource, key, charge)| Consumer {
                    resource,
                    namespace: key.namespace,
                    name: key.name,
                    charge,
                })
                .collect(),
            namespace: key.namespace,
            name: key.name,
        }
    });
    rows.collect()
}

/// `#` is used, `+` reserved; a final `!` means over the limit.
fn bar(row: &Row) -> String {
    let cells = |gpus: u64| gpus.saturating_mul(BAR).div_ceil(row.gpu_count.max(1)).min(BAR) as usize;
    let (used, taken) = (cells(row.used.gpus), cells((row.used + row.reserved).gpus));
    let over = if row.used.gpus > row.gpu_count { "!" } else { "" };
    format!(
        "[{}{}{}]{over}",
        "#".repeat(used),
        "+".repeat(taken - used),
        ".".repeat(BAR as usize - taken)
    )
}

fn table(rows: &[Row], out: &mut dyn Write) -> std::io::Result<()> {
    let gib = |bytes: u64| format!("{:.0}", bytes as f64 / f64::from(1 << 30));
    let cells = |row: &Row| {
        let largest = row
            .largest_consumers
            .iter()
            .take(3)
            .map(|c| format!("{}/{} ({})", c.namespace, c.name, c.charge.gpus));
        [
            format!("{}/{}", row.namespace, row.name),
            format!("{}/{}", row.used.gpus, row.gpu_count),
            bar(row),
            row.reserved.gpus.to_string(),
            row.vram_bytes.map_or("-".into(), |limit| {
                format!("{}/{}", gib(row.used.vram_bytes), gib(limit))
            }),
            listed(largest),
        ]
        .map(|cell| one_line(&cell).into_owned())
    };
    let header = ["QUOTA", "GPUS", "USE", "RESERVED", "VRAM GIB", "LARGEST"].map(String::from);
    let lines: Vec<[String; 6]> = [header].into_iter().chain(rows.iter().map(cells)).collect();
    let widths: [usize; 6] =
        std::array::from_fn(|column| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0));
    for line in &lines {
        let padded: String = line
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:width$}  "))
            .collect();
        writeln!(out, "{}", padded.trim_end())?;
    }
    Ok(())
}
