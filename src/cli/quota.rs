//! `admitd quota`: each quota's use, reservations and largest consumers.

use std::io::Write;

use admitd_core::k8s::text::one_line;
use admitd_core::store::Source;
use admitd_quota::api::token_budget::TokenBudget;
use admitd_quota::report::overview::Overview;
use admitd_webhooks::policy::builtin::quota::gpu_quota::GpuQuotaPolicy;
use admitd_webhooks::view::ViewSpec;
use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use super::flags::{Quota, Style, own_namespace};
use crate::config::Settings;
use crate::live::snapshot::snapshot;
use crate::manifest::state::view_of_files;
use crate::report::clusters::{Access, Origin, naming};
use crate::report::output::write_json;
use crate::report::quota::tenant::TenantReport;
use crate::report::{quota as quota_usage, uncounted};

/// The report of one cluster.
#[derive(Serialize)]
#[serde(untagged)]
enum Report {
    Quotas(Overview),
    Tenant(TenantReport),
    Uncounted(uncounted::Report),
}

/// Nothing is printed unless every cluster can be read.
pub async fn run(flags: &Quota) -> Result<()> {
    let mut reports = Vec::new();
    for Origin { name, access } in flags.clusters.origins().await? {
        let report = naming(name.as_deref(), report_of(&access, flags).await)?;
        reports.push((name.unwrap_or_default(), report));
    }
    let is_one = reports.len() == 1;
    for (name, report) in &reports {
        let Report::Quotas(overview) = report else { continue };
        let prefix = if is_one { String::new() } else { format!("{name}: ") };
        for warning in &overview.warnings {
            let _ = writeln!(
                std::io::stderr(),
                "warning: {}",
                one_line(&format!("{prefix}{warning}"))
            );
        }
    }
    let mut out = std::io::stdout().lock();
    match (flags.output, &reports[..]) {
        (Style::Json, [(_, only)]) => write_json(&json!(only), &mut out)?,
        (Style::Text, [(_, only)]) => only.write_text(&mut out)?,
        (Style::Json, _) => {
            let named = |(name, report): &(String, Report)| {
                let mut fields = json!(report);
                fields["cluster"] = name.as_str().into();
                fields
            };
            write_json(
                &json!({"clusters": reports.iter().map(named).collect::<Vec<_>>()}),
                &mut out,
            )?;
        }
        (Style::Text, _) => {
            for (index, (name, report)) in reports.iter().enumerate() {
                let name = if name.is_empty() { "without a name" } else { name };
                writeln!(
                    out,
                    "{}Cluster {}\n",
                    if index == 0 { "" } else { "\n" },
                    one_line(name)
                )?;
                report.write_text(&mut out)?;
            }
        }
    }
    Ok(())
}

impl Report {
    fn write_text(&self, out: &mut dyn Write) -> std::io::Result<()> {
        match self {
            Self::Quotas(overview) => quota_usage::write_text(overview, out),
            Self::Tenant(report) => report.write_text(out),
            Self::Uncounted(report) => report.write(out),
        }
    }
}

async fn report_of(access: &Access, flags: &Quota) -> Result<Report> {
    let own_namespace = own_namespace(flags.server_namespace.as_deref());
    // A tenant's report comes from the server, whatever the config.
    let with_config = match access {
        Access::Live(cluster) if flags.namespace.is_none() => Some(cluster),
        _ => None,
    };
    let settings = Settings::load_for(with_config, flags.config.config.as_deref(), &own_namespace).await;
    let settings = settings.map_err(|error| match with_config {
        Some(_) if flags.config.config.is_none() => {
            error.context("cannot report on all quotas (with a tenant's rights, pass -n)")
        }
        _ => error,
    })?;
    let (_, policy) = settings.config.builtin::<GpuQuotaPolicy>();
    if flags.uncounted {
        let spec = view_spec(&policy.counting_everything());
        let view = match access {
            Access::Live(cluster) => snapshot(cluster, &spec).await?,
            Access::Files(paths) => view_of_files(paths, &spec)?,
        };
        return Ok(Report::Uncounted(uncounted::Report::new(
            &view,
            &policy.counted_kinds(),
        )));
    }
    let mut spec = view_spec(&policy);
    Ok(match (access, &flags.namespace) {
        (Access::Live(cluster), None) => Report::Quotas(quota_usage::of_cluster(cluster, &own_namespace, &spec).await?),
        (Access::Files(paths), None) => Report::Quotas(quota_usage::of_files(paths, &spec)?),
        (Access::Live(_), Some(namespace)) => Report::Tenant(TenantReport::of_cluster(access, namespace).await?),
        (Access::Files(paths), Some(namespace)) => {
            spec.extend([Source::of::<TokenBudget>()], None);
            Report::Tenant(TenantReport::of_view(&view_of_files(paths, &spec)?, namespace))
        }
    })
}

fn view_spec(policy: &GpuQuotaPolicy) -> ViewSpec {
    let mut spec = ViewSpec::default();
    spec.extend([], Some(policy.counted_kinds()));
    spec
}
