//! The checks of `admitd doctor`. They only read, and use dry runs.

mod finding;
mod gpus;
mod install;

use admitd_core::store::Source;
use admitd_webhooks::policy::Mode;
use admitd_webhooks::policy::builtin::quota::gpu_quota::GpuQuotaPolicy;
use admitd_webhooks::view::ViewSpec;
use anyhow::{Context, Result};

pub use self::finding::{Finding, Level};
use crate::config::Settings;
use crate::kube::Cluster;
use crate::live::snapshot::snapshot;
use crate::report::nodes::Node;

/// `namespace` is the one that admitd runs in.
pub async fn examine(cluster: &Cluster, settings: &Settings, namespace: &str) -> Result<Vec<Finding>> {
    let mut findings = vec![
        install::registration(cluster, settings, namespace).await?,
        install::rights(cluster, settings, namespace).await?,
    ];
    let (mode, policy) = settings.config.builtin::<GpuQuotaPolicy>();
    if mode == Mode::Off {
        findings.push(Finding::problem(
            "quotas",
            "GPU quotas are off",
            "set the chart's value multitenancy.enabled=true",
        ));
        return Ok(findings);
    }
    let mut spec = ViewSpec::default();
    spec.extend(
        [Source::of::<Node>()],
        Some(policy.counting_everything().counted_kinds()),
    );
    let view = snapshot(cluster, &spec).await?;
    let view = view.usage_view().context("the view keeps no GPU usage")?;
    findings.extend([
        gpus::quotas(view, mode),
        gpus::kinds(view, &policy.counted_kinds()),
        gpus::coverage(view),
        gpus::prices(view, &policy.prices()),
        gpus::exporters(view),
    ]);
    Ok(findings)
}
