//! `admitd endpoints`: where an InferencePool's endpoint picker would send requests.

use std::io::Write;

use admitd_core::k8s::names::is_dns_label;
use admitd_core::k8s::resource::Key;
use admitd_core::k8s::text::one_line;
use anyhow::{Result, ensure};

use super::flags::Endpoints;
use crate::kube::Cluster;
use crate::report::endpoints;

pub async fn run(flags: &Endpoints) -> Result<()> {
    let (namespace, name) = flags.pool.split_once('/').unwrap_or((&flags.namespace, &flags.pool));
    ensure!(is_dns_label(namespace), "{namespace:?} cannot be a namespace");
    let pool = Key::new(namespace, name);
    let endpoints = if flags.state.state.is_empty() {
        let cluster = Cluster::connect(&flags.connection).await?;
        endpoints::in_cluster(&cluster, &pool).await?
    } else {
        endpoints::in_files(&flags.state.state, &pool)?
    };
    let mut out = std::io::stdout().lock();
    for endpoint in endpoints {
        writeln!(out, "{}", one_line(&endpoint))?;
    }
    Ok(())
}
