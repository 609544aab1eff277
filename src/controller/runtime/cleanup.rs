//! Finding what a reconciler leaves behind, and taking off its finalizers.

use admitd_webhooks::k8s::object::{Meta, Object};
use admitd_webhooks::k8s::resource::Resource;
use anyhow::{Context, Result, bail};
use serde_json::json;

use super::derived::LABEL;
use crate::kube::{Change, Cluster, Collection, found};

/// How often to patch an object that others keep changing.
const MAX_ATTEMPTS: usize = 10;

/// The objects of `resource` that carry the label of `reconciler`.
pub async fn made_by(cluster: &Cluster, resource: &Resource, reconciler: &str) -> Result<Vec<Meta>> {
    list(cluster, resource, &format!("{LABEL}={reconciler}")).await
}

pub async fn with_finalizer(cluster: &Cluster, resource: &Resource, finalizer: &str) -> Result<Vec<Meta>> {
    let mut objects = list(cluster, resource, "").await?;
    objects.retain(|meta| meta.has_finalizer(finalizer));
    Ok(objects)
}

pub async fn remove_finalizer(cluster: &Cluster, resource: &Resource, mut meta: Meta, finalizer: &str) -> Result<()> {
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

/// Empty if the cluster has no such resource.
async fn list(cluster: &Cluster, resource: &Resource, selector: &str) -> Result<Vec<Meta>> {
    let mut objects = Vec::new();
    let read = |json: &str| {
        if let Ok(object) = Object::parse(json) {
            objects.push(object.meta);
        }
    };
    let collection = Collection::of(resource).metadata().labelled(selector);
    let result = cluster.list(&collection, read).await;
    found(result).with_context(|| format!("cannot list {resource}"))?;
    Ok(objects)
}
