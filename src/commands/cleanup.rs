//! `admitd cleanup`: remove what an uninstall leaves behind.

use std::io::Write;

use admitd_webhooks::config::Config;
use admitd_webhooks::core::{CONFIG_MAPS, SECRETS};
use admitd_webhooks::object::{Meta, Object};
use admitd_webhooks::resource::Resource;
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::cli::Cleanup;
use crate::cluster::{Change, Cluster, Collection, LEASE_NAME, LEASES, Lease, Page, found};
use crate::reconcile::LABEL;
use crate::{ledger, reconcilers, tls};

pub async fn run(options: &Cleanup) -> Result<()> {
    let (cluster, namespace) = (Cluster::connect(&options.connection).await?, options.namespace.resolve());
    let is_running = Lease::new(cluster.clone(), &namespace).is_held().await.context("cannot read the Lease")?;
    ensure!(
        options.dry_run || !is_running,
        "admitd is still running in {namespace}, and would undo this; uninstall it first"
    );
    let (mut out, config) = (std::io::stdout(), Config::parse(Value::Null)?);
    let done = if options.dry_run { "would remove" } else { "removed" };

    let mut left = Vec::new();
    for listing in reconcilers::ALL {
        let declaration = listing.build(Value::Null, &config)?.declare();
        for (resource, finalizer) in declaration.finalizers {
            let holders = list(&cluster, &resource, "").await?.into_iter();
            for meta in holders.filter(|meta| meta.has_finalizer(finalizer)) {
                if !options.dry_run {
                    release(&cluster, &resource, &meta, finalizer)
                        .await
                        .with_context(|| format!("cannot patch {}", meta.key()))?;
                }
                writeln!(out, "{done} the finalizer {finalizer} of {} {}", resource.kind, meta.key())?;
            }
        }
        for resource in declaration.outputs.iter().map(|output| output.resource()) {
            let made = list(&cluster, resource, &format!("{LABEL}={}", listing.id)).await?;
            left.extend(made.iter().map(|meta| format!("left {} {} ({})", resource.kind, meta.key(), listing.id)));
        }
    }
    let mut was_installed = false;
    for (resource, name) in [(LEASES, LEASE_NAME), (CONFIG_MAPS, ledger::NAME), (SECRETS, tls::SECRET_NAME)] {
        let at = Collection::of(&resource).within(&namespace).metadata();
        let existed = if options.dry_run {
            cluster.get(&at, name).await?.is_some()
        } else {
            cluster.delete(&at, name, None).await?
        };
        if existed {
            writeln!(out, "{done} {} {namespace}/{name}", resource.kind)?;
        }
        was_installed |= existed;
    }
    if !was_installed {
        writeln!(
            out,
            "found no Lease, ledger or TLS Secret in {namespace}; if admitd ran elsewhere, pass --namespace"
        )?;
    }
    Ok(left.iter().try_for_each(|line| writeln!(out, "{line}"))?)
}

async fn list(cluster: &Cluster, resource: &Resource, selector: &str) -> Result<Vec<Meta>> {
    let mut all = Vec::new();
    let read = |page: &Page| all.extend(page.items().filter_map(|text| Some(Object::parse(text).ok()?.meta)));
    let listed = cluster.list(&Collection::of(resource).metadata().labelled(selector), read).await;
    found(listed).with_context(|| format!("cannot list {resource}"))?;
    Ok(all)
}

async fn release(cluster: &Cluster, resource: &Resource, meta: &Meta, finalizer: &str) -> Result<()> {
    let others: Vec<_> = meta.finalizers.iter().filter(|other| *other != finalizer).collect();
    let patch = json!({"metadata": {"resourceVersion": meta.resource_version, "finalizers": others}});
    found(
        cluster.patch(&Collection::of(resource).within(&meta.namespace), &meta.name, "", Change::Merge, &patch).await,
    )?;
    Ok(())
}
