//! `admitd ui`: the quotas, the teams and the cost, as pages on this machine.

use std::io::Write;

use admitd_webhooks::policy::builtin::quota::gpu_quota::GpuQuotaPolicy;
use admitd_webhooks::view::ViewSpec;
use anyhow::{Context, Result};
use tokio::net::TcpListener;

use super::flags::Ui;
use crate::config::Settings;
use crate::report::clusters::naming;
use crate::ui::{Followed, Site};

pub async fn run(flags: &Ui) -> Result<()> {
    let (_, policy) = Settings::load(flags.config.config.as_deref())?
        .config
        .builtin::<GpuQuotaPolicy>();
    let mut spec = ViewSpec::default();
    spec.extend([], Some(policy.counted_kinds()));
    let mut clusters = Vec::new();
    for origin in flags.clusters.origins().await? {
        let name = origin.name.clone();
        clusters.push(naming(
            name.as_deref(),
            Followed::start(origin, flags.namespace.as_deref(), &spec).await,
        )?);
    }
    let listener = TcpListener::bind(flags.listen)
        .await
        .with_context(|| format!("cannot listen on {}", flags.listen))?;
    let site = Site::new(clusters, flags.namespace.clone(), listener.local_addr()?)?;
    writeln!(std::io::stdout(), "{}", site.url())?;
    Ok(axum::serve(listener, site.router()).await?)
}
