//! Watched objects, as reconcilers see them.

use std::ops::Deref;

use admitd_webhooks::k8s::core::{LAST_APPLIED, PODS};
use admitd_webhooks::k8s::object::{DecodeError, Meta, Object};
use admitd_webhooks::k8s::resource::Resource;
use admitd_webhooks::view::Projection;
use serde::de::DeserializeOwned;

use super::reference::Reference;

/// The fields of an object's `spec` that a reconciler reads. No others are kept.
pub trait Watched: DeserializeOwned + Default + Send + Sync + 'static {
    const RESOURCE: Resource;
    /// Whether only metadata is watched. For Secrets it must be.
    const METADATA_ONLY: bool = false;

    fn read(object: &Object) -> Result<Self, DecodeError> {
        if Self::METADATA_ONLY {
            Ok(Self::default())
        } else {
            object.spec()
        }
    }

    /// The terms under which [`Context::indexed`](super::Context::indexed) finds it.
    fn terms(_item: &Item<Self>) -> Vec<&str> {
        Vec::new()
    }
}

/// An object's metadata, and the fields of `T`.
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
        let mut meta = object.meta.clone();
        // It repeats the whole object, and with it a Secret's data.
        meta.annotations.remove(LAST_APPLIED);
        Ok(Self {
            meta,
            fields: T::read(object)?,
        })
    }

    fn index_terms(&self) -> Vec<&str> {
        T::terms(self)
    }
}

/// An object that we made. Its source is moved [`over`](admitd_webhooks::view::Source::over) each output's resource.
#[derive(Default, serde::Deserialize)]
pub(super) struct Made {}

impl Watched for Made {
    const RESOURCE: Resource = PODS;
    const METADATA_ONLY: bool = true;
}
