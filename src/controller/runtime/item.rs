//! Watched objects, as reconcilers see them.

#[cfg(test)]
mod tests;

use std::hash::Hash;
use std::ops::Deref;

use admitd_core::k8s::core::PODS;
use admitd_core::k8s::object::{DecodeError, Labels, Meta, Object, Owner};
use admitd_core::k8s::resource::Resource;
use admitd_core::store::Projection;
use admitd_core::store::size::size_of;
use serde::de::DeserializeOwned;

use super::reference::Reference;

/// The label or annotation by which a user may take over an object that we made.
pub const MANAGED_LABEL: &str = "opendatahub.io/managed";

const MAX_OWNERS: usize = 8;
/// No real owner's kind, name and uid take more.
const MAX_OWNER_SIZE: usize = 512;
/// Of the path of a bad field, which may hold a key of any length.
const MAX_PATH_CHARS: usize = 500;

/// What a reconciler reads of an object. Nothing else is kept, and too much makes the object unreadable.
pub trait Watched: DeserializeOwned + Hash + Default + Send + Sync + 'static {
    const RESOURCE: Resource;
    /// Whether only metadata is watched. For Secrets it must be.
    const METADATA_ONLY: bool = false;
    /// The labels that [`Item::meta`] has.
    const LABELS: &[&str] = &[];
    /// The annotations that [`Item::meta`] has.
    const ANNOTATIONS: &[&str] = &[];
    /// Whether [`Item::meta`] has the finalizers.
    const KEEPS_FINALIZERS: bool = false;

    fn read(object: &Object) -> Result<Self, DecodeError> {
        if Self::METADATA_ONLY {
            Ok(Self::default())
        } else {
            object.spec()
        }
    }

    /// What counts against the limit on an item's size.
    fn size(&self) -> usize {
        size_of(self)
    }

    /// The terms under which [`Context::indexed`](super::Context::indexed) finds it.
    fn terms(_item: &Item<Self>) -> Vec<&str> {
        Vec::new()
    }
}

/// The fields of `T`, and the metadata that it asks for.
pub struct Item<T> {
    pub meta: Meta,
    fields: T,
}

impl<T: Watched> Item<T> {
    /// Whether it is not being deleted.
    pub fn is_live(&self) -> bool {
        !self.meta.terminating()
    }

    pub fn reference(&self) -> Reference {
        Reference::to(T::RESOURCE, &self.meta)
    }
}

impl<T> Deref for Item<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.fields
    }
}

impl<T: Watched> Projection for Item<T> {
    const RESOURCE: Resource = T::RESOURCE;
    const METADATA_ONLY: bool = T::METADATA_ONLY;

    fn project(object: &Object) -> Result<Self, DecodeError> {
        Ok(Self {
            meta: kept_meta::<T>(&object.meta),
            fields: T::read(object).map_err(shortened)?,
        })
    }

    fn size(&self) -> usize {
        // Tenants write only within their namespaces.
        if !T::RESOURCE.namespaced {
            return 0;
        }
        size_of(&self.meta) + self.fields.size()
    }

    fn index_terms(&self) -> Vec<&str> {
        T::terms(self)
    }
}

fn kept_meta<T: Watched>(meta: &Meta) -> Meta {
    let finalizers = if T::KEEPS_FINALIZERS {
        meta.finalizers.clone()
    } else {
        Vec::new()
    };
    Meta {
        name: meta.name.clone(),
        generate_name: String::new(),
        namespace: meta.namespace.clone(),
        uid: meta.uid.clone(),
        resource_version: meta.resource_version.clone(),
        labels: entries(&meta.labels, T::LABELS),
        annotations: entries(&meta.annotations, T::ANNOTATIONS),
        generation: meta.generation,
        creation_timestamp: meta.creation_timestamp.clone(),
        deletion_timestamp: meta.deletion_timestamp.clone(),
        finalizers,
        owner_references: kept_owners(&meta.owner_references),
    }
}

fn entries(map: &Labels, keys: &[&str]) -> Labels {
    let mut kept = Labels::new();
    for &key in keys {
        if let Some(value) = map.get(key) {
            kept.insert(key.into(), value.clone());
        }
    }
    kept
}

/// The controller, and then the first few others. An object that many share must stay readable.
fn kept_owners(owners: &[Owner]) -> Vec<Owner> {
    let mut real: Vec<&Owner> = owners.iter().filter(|owner| size_of(owner) <= MAX_OWNER_SIZE).collect();
    real.sort_by_key(|owner| !owner.controller);
    real.iter().take(MAX_OWNERS).map(|&owner| owner.clone()).collect()
}

fn shortened(mut fault: DecodeError) -> DecodeError {
    fault.path = fault.path.chars().take(MAX_PATH_CHARS).collect();
    fault
}

/// An object that we made. Its source is moved [`over`](admitd_core::store::Source::over) each output's resource.
#[derive(Debug, Default, serde::Deserialize, Hash)]
pub(super) struct Made {}

impl Watched for Made {
    const RESOURCE: Resource = PODS;
    const METADATA_ONLY: bool = true;
    const LABELS: &[&str] = &[MANAGED_LABEL];
    const ANNOTATIONS: &[&str] = &[MANAGED_LABEL];
}
