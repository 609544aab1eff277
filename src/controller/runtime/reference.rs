//! An object reference.

use admitd_core::k8s::object::Meta;
use admitd_core::k8s::resource::{Key, Resource};

/// Another object: an owner, or the subject of an Event or an edit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    pub resource: Resource,
    pub key: Key,
    pub uid: String,
}

impl Reference {
    pub fn to(resource: Resource, meta: &Meta) -> Self {
        Self {
            resource,
            key: meta.key(),
            uid: meta.uid.clone(),
        }
    }
}
