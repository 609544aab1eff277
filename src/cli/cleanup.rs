//! `admitd cleanup`: remove what an uninstall, or a stopped odh-model-controller, leaves behind.

use std::io::Write;

use admitd_webhooks::config::Config;
use admitd_webhooks::k8s::core::{CONFIG_MAPS, SECRETS};
use admitd_webhooks::k8s::object::{Meta, Object};
use admitd_webhooks::k8s::resource::Resource;
use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::flags::Cleanup;
use crate::controller;
use crate::controller::runtime::{Declaration, LABEL};
use crate::kube::{Change, Cluster, Collection, LEASE_NAME, LEASES, Lease, Page, found};
use crate::quota::ledger;
use crate::server::tls;

/// The reconcilers whose finalizers odh-model-controller sets too.
const SHARED_WITH_ODH: [&str; 3] = ["monitoring", "model-registry", "nim"];
/// How often to patch an object that others keep changing.
const MAX_ATTEMPTS: usize = 10;

pub async fn run(options: &Cleanup) -> Result<()> {
    let cluster = Cluster::connect(&options.connection).await?;
    if options.finalizers {
        after_cutover(&cluster, options).await
    } else {
        after_uninstall(&cluster, options).await
    }
}

/// Safe while the server runs, since a reconciler that is on puts its finalizer back.
async fn after_cutover(cluster: &Cluster, options: &Cleanup) -> Result<()> {
    let config = Config::parse(Value::Null)?;
    let mut removed = 0;
    for listing in controller::ALL
        .iter()
        .filter(|listing| SHARED_WITH_ODH.contains(&listing.id))
    {
        let declaration = listing.build(Value::Null, &config)?.declare();
        removed += remove_finalizers(cluster, &declaration, options).await?;
    }
    if removed == 0 {
        writeln!(std::io::stdout(), "found none of odh-model-controller's finalizers")?;
    }
    Ok(())
}

async fn after_uninstall(cluster: &Cluster, options: &Cleanup) -> Result<()> {
    let namespace = options.namespace.resolve();
    let is_running = Lease::new(cluster.clone(), &namespace)
        .is_held()
        .await
        .context("cannot read the Lease")?;
    ensure!(
        options.dry_run || !is_running,
        "admitd is still running in {namespace}, and would undo this; uninstall it first"
    );
    let mut out = std::io::stdout();
    let config = Config::parse(Value::Null)?;
    let done = verb(options);

    let mut left = Vec::new();
    for listing in controller::ALL {
        let declaration = listing.build(Value::Null, &config)?.declare();
        remove_finalizers(cluster, &declaration, options).await?;
        for resource in declaration.outputs.iter().map(|output| output.resource()) {
            let made = list(cluster, resource, &format!("{LABEL}={}", listing.id)).await?;
            left.extend(
                made.iter()
                    .map(|meta| format!("left {} {} ({})", resource.kind, meta.key(), listing.id)),
            );
        }
    }
    let mut was_installed = false;
    for (resource, name) in [
        (LEASES, LEASE_NAME),
        (CONFIG_MAPS, ledger::NAME),
        (SECRETS, tls::SECRET_NAME),
    ] {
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
    let listed = cluster
        .list(&Collection::of(resource).metadata().labelled(selector), read)
        .await;
    found(listed).with_context(|| format!("cannot list {resource}"))?;
    Ok(all)
}

fn verb(options: &Cleanup) -> &'static str {
    if options.dry_run { "would remove" } else { "removed" }
}

/// Takes one reconciler's finalizers off all objects. Returns how many there were.
async fn remove_finalizers(cluster: &Cluster, declaration: &Declaration, options: &Cleanup) -> Result<usize> {
    let mut removed = 0;
    for (resource, finalizer) in &declaration.finalizers {
        let objects = list(cluster, resource, "").await?;
        for meta in objects.into_iter().filter(|meta| meta.has_finalizer(finalizer)) {
            let object = format!("{} {}", resource.kind, meta.key());
            if !options.dry_run {
                let outcome = remove_finalizer(cluster, resource, meta, finalizer).await;
                outcome.with_context(|| format!("cannot patch {object}"))?;
            }
            writeln!(
                std::io::stdout(),
                "{} the finalizer {finalizer} of {object}",
                verb(options)
            )?;
            removed += 1;
        }
    }
    Ok(removed)
}

async fn remove_finalizer(cluster: &Cluster, resource: &Resource, mut meta: Meta, finalizer: &str) -> Result<()> {
    let at = Collection::of(resource).within(&meta.namespace);
    for _ in 0..MAX_ATTEMPTS {
        let others: Vec<_> = meta.finalizers.iter().filter(|other| *other != finalizer).collect();
        // The patch replaces the whole list, so it must fail if someone else has written since.
        let patch = json!({"metadata": {"resourceVersion": meta.resource_version, "finalizers": others}});
        match found(cluster.patch(&at, &meta.name, "", Change::Merge, &patch).await) {
            Ok(_) => return Ok(()),
            Err(error) if error.is_conflict() => {}
            Err(error) => return Err(error.into()),
        }
        let Some(current) = cluster.get(&at, &meta.name).await? else {
            return Ok(());
        };
        meta = Object::parse(&current)?.meta;
    }
    bail!("it keeps changing; run this again")
}
