//! References to controller owners.

use std::sync::Arc;

use admitd_core::k8s::object::Meta;
use admitd_core::k8s::resource::Resource;
use admitd_core::k8s::text::clipped;

/// The longest name or uid that is kept, in bytes. No stored object has a longer one.
const MAX_TEXT: usize = 253;

pub const POD_KIND: &str = "pods";
pub const CLAIM_KIND: &str = "resourceclaims.resource.k8s.io";

/// An object of a counted kind, within its namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectId {
    /// The name of its kind.
    pub kind: &'static str,
    pub name: Arc<str>,
}

impl ObjectId {
    pub fn new(kind: &'static str, name: &str) -> Self {
        Self {
            kind,
            name: name.into(),
        }
    }
}

/// A reference to a controller of a counted kind. Tenants write these, so it proves nothing.
#[derive(Debug, PartialEq, Eq)]
pub struct Owner {
    pub id: ObjectId,
    uid: Box<str>,
}

/// A kind that an [`Owner`] can have.
#[derive(Clone)]
pub struct OwnerKind {
    pub name: &'static str,
    pub resource: &'static Resource,
}

impl OwnerKind {
    pub fn new(resource: &'static Resource) -> Self {
        Self {
            name: resource.to_string().leak(),
            resource,
        }
    }
}

impl Owner {
    /// The controller of an object, if it is of one of `kinds`.
    pub fn of(meta: &Meta, kinds: &[OwnerKind]) -> Option<Arc<Self>> {
        let reference = meta.controller()?;
        let kind = kinds.iter().find(|kind| reference.is_a(kind.resource))?;
        Some(Arc::new(Self {
            id: ObjectId::new(kind.name, &clipped(&reference.name, MAX_TEXT)),
            uid: clipped(&reference.uid, MAX_TEXT).into(),
        }))
    }

    /// The Pod that a ResourceClaim is reserved for.
    pub fn pod(name: &str, uid: &str) -> Self {
        Self {
            id: ObjectId::new(POD_KIND, &clipped(name, MAX_TEXT)),
            uid: clipped(uid, MAX_TEXT).into(),
        }
    }

    /// Whether the owner is the object that has `uid`. Files may give none.
    pub fn has_uid(&self, uid: &str) -> bool {
        !uid.is_empty() && *self.uid == *uid
    }
}
