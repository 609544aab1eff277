//! `admitd cleanup`: remove what an uninstall, or a stopped odh-model-controller, leaves behind.

use std::io::Write;
use std::time::Duration;

use admitd_core::admission::hook::Phase;
use admitd_core::k8s::core::{CONFIG_MAPS, SECRETS};
use admitd_quota::workload::kinds::pod::QUOTA_GATE;
use admitd_webhooks::config::Config;
use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::flags::Cleanup;
use crate::controller::runtime::Declaration;
use crate::controller::runtime::cleanup::{self, SetBy};
use crate::kube::{Cluster, Collection, LEASE_NAME, LEASES, Lease};
use crate::leader;
use crate::quota::gates::removal::gated_pods;
use crate::quota::ledger;
use crate::server::{registration, tls, tokens};

const MOST_SECONDS_TO_STOP: u32 = 60;

/// The reconcilers whose finalizers odh-model-controller sets too.
const SHARED_WITH_ODH: [&str; 3] = ["monitoring", "model-registry", "nim"];

pub async fn run(flags: &Cleanup) -> Result<()> {
    let cluster = Cluster::connect(&flags.connection).await?;
    if flags.finalizers {
        after_cutover(&cluster, flags).await
    } else {
        after_uninstall(&cluster, flags).await
    }
}

/// Safe while the server runs, since a reconciler that is on puts its finalizer back.
async fn after_cutover(cluster: &Cluster, flags: &Cleanup) -> Result<()> {
    let config = Config::parse(Value::Null)?;
    let mut removed = 0;
    for listing in leader::ALL {
        if !SHARED_WITH_ODH.contains(&listing.id) {
            continue;
        }
        let Some(declaration) = listing.build(Value::Null, &config)?.declaration() else {
            continue;
        };
        removed += remove_finalizers(cluster, &declaration, SetBy::Anyone, flags).await?;
    }
    if removed == 0 {
        writeln!(std::io::stdout(), "found none of odh-model-controller's finalizers")?;
    }
    Ok(())
}

async fn after_uninstall(cluster: &Cluster, flags: &Cleanup) -> Result<()> {
    let namespace = flags.namespace.resolve();
    if !flags.dry_run {
        until_stopped(cluster, &namespace).await?;
    }

    remove_gates(cluster, flags).await?;
    let config = Config::parse(Value::Null)?;
    let mut left = Vec::new();
    for listing in leader::ALL {
        let Some(declaration) = listing.build(Value::Null, &config)?.declaration() else {
            continue;
        };
        remove_finalizers(cluster, &declaration, SetBy::Admitd, flags).await?;
        for output in &declaration.outputs {
            let resource = output.resource();
            for meta in cleanup::made_by(cluster, resource, listing.id).await? {
                left.push(format!("left {} {} ({})", resource.kind, meta.key(), listing.id));
            }
        }
    }
    remove_own_objects(cluster, &namespace, flags).await?;
    for line in left {
        writeln!(std::io::stdout(), "{line}")?;
    }
    Ok(())
}

/// An uninstall takes the replicas' rights first, so they cannot give up the Lease, and it has to expire.
async fn until_stopped(cluster: &Cluster, namespace: &str) -> Result<()> {
    let lease = Lease::new(cluster.clone(), namespace);
    let configurations = Collection::of(&registration::resource(Phase::Validate)).metadata();
    let mut seconds = 0;
    while lease.is_held().await.context("cannot read the Lease")? {
        let is_installed = cluster.get(&configurations, registration::NAME).await?.is_some();
        ensure!(
            !is_installed && seconds < MOST_SECONDS_TO_STOP,
            "admitd is still running in {namespace}, and would undo this; uninstall it first"
        );
        if seconds == 0 {
            writeln!(std::io::stderr(), "waiting for the last replica to stop")?;
        }
        seconds += 1;
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    Ok(())
}

async fn remove_gates(cluster: &Cluster, flags: &Cleanup) -> Result<()> {
    for pod in gated_pods(cluster).await.context("cannot list Pods")? {
        if !flags.dry_run {
            pod.remove_gate(cluster)
                .await
                .with_context(|| format!("cannot patch Pod {}", pod.key))?;
        }
        writeln!(
            std::io::stdout(),
            "{} the scheduling gate {QUOTA_GATE} of Pod {}",
            verb(flags),
            pod.key
        )?;
    }
    Ok(())
}

async fn remove_own_objects(cluster: &Cluster, namespace: &str, flags: &Cleanup) -> Result<()> {
    let own_objects = [
        (LEASES, LEASE_NAME),
        (CONFIG_MAPS, ledger::NAME),
        (SECRETS, tls::SECRET_NAME),
        (SECRETS, tokens::SECRET_NAME),
    ];
    let mut out = std::io::stdout();
    let mut was_installed = false;
    for (resource, name) in own_objects {
        let at = Collection::of(&resource).within(namespace).metadata();
        let existed = if flags.dry_run {
            cluster.get(&at, name).await?.is_some()
        } else {
            cluster.delete(&at, name, None).await?
        };
        if existed {
            writeln!(out, "{} {} {namespace}/{name}", verb(flags), resource.kind)?;
            was_installed = true;
        }
    }
    if !was_installed {
        writeln!(
            out,
            "found no Lease, ledger or TLS Secret in {namespace}; if admitd ran elsewhere, pass --namespace"
        )?;
    }
    Ok(())
}

/// Takes one reconciler's finalizers off all objects. Returns how many there were.
async fn remove_finalizers(cluster: &Cluster, declaration: &Declaration, by: SetBy, flags: &Cleanup) -> Result<usize> {
    let mut out = std::io::stdout();
    let mut removed = 0;
    for (resource, finalizer) in &declaration.finalizers {
        for meta in cleanup::with_finalizer(cluster, resource, finalizer, by).await? {
            let object = format!("{} {}", resource.kind, meta.key());
            if !flags.dry_run {
                let result = cleanup::remove_finalizer(cluster, resource, meta, finalizer).await;
                result.with_context(|| format!("cannot patch {object}"))?;
            }
            writeln!(out, "{} the finalizer {finalizer} of {object}", verb(flags))?;
            removed += 1;
        }
    }
    Ok(removed)
}

fn verb(flags: &Cleanup) -> &'static str {
    if flags.dry_run { "would remove" } else { "removed" }
}
