//! `admitd quota`: each GPUQuota's use, reservations and largest consumers.

use std::io::Write;

use admitd_webhooks::k8s::text::one_line;
use admitd_webhooks::policy::builtin::quota::gpu_quota::GpuQuota;
use admitd_webhooks::quota::view::ViewSpec;
use anyhow::Result;
use serde_json::json;

use super::flags::{Quota, Style};
use crate::check::quota_usage::QuotaReport;
use crate::check::report::write_json;
use crate::config::Settings;
use crate::kube::Cluster;

pub async fn run(flags: &Quota) -> Result<()> {
    let settings = Settings::load(flags.config.config.as_deref())?;
    let (_, policy) = settings.config.builtin::<GpuQuota>();
    let mut spec = ViewSpec::default();
    spec.extend([], Some(policy.charge_settings()));
    let report = if flags.state.state.is_empty() {
        let cluster = Cluster::connect(&flags.connection).await?;
        QuotaReport::of_cluster(&cluster, &flags.namespace.resolve(), &spec).await?
    } else {
        QuotaReport::of_files(&flags.state.state, &spec)?
    };

    for warning in &report.warnings {
        let _ = writeln!(std::io::stderr(), "warning: {}", one_line(warning));
    }
    let mut out = std::io::stdout().lock();
    match flags.output {
        Style::Json => write_json(&json!({"quotas": report.quotas}), &mut out)?,
        Style::Text => report.write_table(&mut out)?,
    }
    Ok(())
}
