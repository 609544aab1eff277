//! Finding what a reconciler leaves behind, and taking off its finalizers.

use admitd_core::k8s::json;
use admitd_core::k8s::object::{Meta, Object};
use admitd_core::k8s::resource::Resource;
use anyhow::{Context, Result, bail};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde_json::json;

use super::derived::LABEL;
use crate::kube::{Change, Cluster, Collection, MANAGER, found};

/// How often to patch an object that others keep changing.
const MAX_ATTEMPTS: usize = 10;

/// Whose finalizers to find.
#[derive(Clone, Copy, PartialEq)]
pub enum SetBy {
    Admitd,
    Anyone,
}

/// The objects of `resource` that carry the label of `reconciler`.
pub async fn made_by(cluster: &Cluster, resource: &Resource, reconciler: &str) -> Result<Vec<Meta>> {
    list(cluster, resource, &format!("{LABEL}={reconciler}"), |_| true).await
}

pub async fn with_finalizer(cluster: &Cluster, resource: &Resource, finalizer: &str, by: SetBy) -> Result<Vec<Meta>> {
    let has_it = |object: &Object| {
        object.meta.has_finalizer(finalizer) && (by == SetBy::Anyone || is_set_by_admitd(object, finalizer))
    };
    list(cluster, resource, "", has_it).await
}

/// odh-model-controller uses the same names, so only `managedFields` tell.
fn is_set_by_admitd(object: &Object, finalizer: &str) -> bool {
    #[derive(Default, Deserialize)]
    struct Stored {
        metadata: ObjectMeta,
    }

    let stored: Stored = object.decode().unwrap_or_default();
    let path = ["f:metadata", "f:finalizers", &format!("v:{}", json!(finalizer))];
    let mut managers = stored.metadata.managed_fields.into_iter().flatten();
    managers.any(|entry| {
        let has_it = entry
            .fields_v1
            .is_some_and(|fields| json::get(&fields.0, &path).is_some());
        has_it && entry.manager.as_deref() == Some(MANAGER)
    })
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
async fn list(
    cluster: &Cluster,
    resource: &Resource,
    selector: &str,
    keeps: impl Fn(&Object) -> bool,
) -> Result<Vec<Meta>> {
    let mut objects = Vec::new();
    let read = |json: &str| {
        if let Ok(object) = Object::parse(json)
            && keeps(&object)
        {
            objects.push(object.meta);
        }
    };
    let collection = Collection::of(resource).metadata().labelled(selector);
    let result = cluster.list(&collection, read).await;
    found(result).with_context(|| format!("cannot list {resource}"))?;
    Ok(objects)
}
