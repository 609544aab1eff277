//! `admitd quota`: each quota's use, reservations and largest consumers.

use std::io::Write;

use admitd_core::k8s::text::one_line;
use admitd_core::store::Source;
use admitd_quota::api::token_budget::TokenBudget;
use admitd_webhooks::policy::builtin::quota::gpu_quota::GpuQuotaPolicy;
use admitd_webhooks::view::ViewSpec;
use anyhow::Result;
use serde_json::json;

use super::flags::{Quota, Style};
use crate::config::Settings;
use crate::kube::Cluster;
use crate::live::snapshot::snapshot;
use crate::manifest::state::view_of_files;
use crate::report::output::write_json;
use crate::report::quota::tenant::TenantReport;
use crate::report::{quota as quota_usage, uncounted};

pub async fn run(flags: &Quota) -> Result<()> {
    let cluster = match flags.state.state.is_empty() {
        true => Some(Cluster::connect(&flags.connection).await?),
        false => None,
    };
    let cluster = cluster.as_ref();
    // A tenant's report comes from the server, whatever the config.
    let with_config = cluster.filter(|_| flags.tenant.is_none());
    let settings = Settings::load_for(with_config, flags.config.config.as_deref(), &flags.namespace.resolve()).await?;
    let (_, policy) = settings.config.builtin::<GpuQuotaPolicy>();
    if flags.uncounted {
        return list_uncounted(flags, cluster, &policy).await;
    }
    let spec = view_spec(&policy);
    if let Some(namespace) = &flags.tenant {
        return show_namespace(flags, cluster, namespace, &spec).await;
    }
    let report = if let Some(cluster) = cluster {
        quota_usage::of_cluster(cluster, &flags.namespace.resolve(), &spec).await?
    } else {
        quota_usage::of_files(&flags.state.state, &spec)?
    };

    for warning in &report.warnings {
        let _ = writeln!(std::io::stderr(), "warning: {}", one_line(warning));
    }
    let mut out = std::io::stdout().lock();
    match flags.output {
        Style::Json => write_json(&json!(report), &mut out)?,
        Style::Text => quota_usage::write_text(&report, &mut out)?,
    }
    Ok(())
}

async fn show_namespace(flags: &Quota, cluster: Option<&Cluster>, namespace: &str, spec: &ViewSpec) -> Result<()> {
    let report = if let Some(cluster) = cluster {
        TenantReport::of_cluster(cluster, namespace).await?
    } else {
        let mut spec = spec.clone();
        spec.extend([Source::of::<TokenBudget>()], None);
        TenantReport::of_view(&view_of_files(&flags.state.state, &spec)?, namespace)
    };
    let mut out = std::io::stdout().lock();
    match flags.output {
        Style::Json => write_json(&json!(report), &mut out)?,
        Style::Text => report.write_text(&mut out)?,
    }
    Ok(())
}

async fn list_uncounted(flags: &Quota, cluster: Option<&Cluster>, policy: &GpuQuotaPolicy) -> Result<()> {
    let spec = view_spec(&policy.counting_everything());
    let view = if let Some(cluster) = cluster {
        snapshot(cluster, &spec).await?
    } else {
        view_of_files(&flags.state.state, &spec)?
    };
    let report = uncounted::Report::new(&view, &policy.counted_kinds());
    let mut out = std::io::stdout().lock();
    match flags.output {
        Style::Json => write_json(&json!(report), &mut out)?,
        Style::Text => report.write(&mut out)?,
    }
    Ok(())
}

fn view_spec(policy: &GpuQuotaPolicy) -> ViewSpec {
    let mut spec = ViewSpec::default();
    spec.extend([], Some(policy.counted_kinds()));
    spec
}
