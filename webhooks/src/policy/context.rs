//! A request together with all that it is judged against.

use serde::de::DeserializeOwned;

use crate::admission::review::{Operation, Request};
use crate::k8s::object::Object;
use crate::k8s::resource::{Key, Resource};
use crate::quota::change::Written;
use crate::view::{Reader, View};

/// What a policy may look at.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// The request.
    pub request: &'a Request<'a>,
    /// The object being written, as earlier policies patched it; on DELETE, the one that goes.
    pub object: &'a Object<'a>,
    /// The stored object on UPDATE, unless its metadata is unreadable.
    pub old: Option<&'a Object<'a>>,
    /// The object's namespace.
    pub namespace: &'a str,
    /// The namespace that admitd runs in.
    pub own_namespace: &'a str,
    /// Stored objects.
    pub read: Reader<'a>,
    /// The view behind `read`, for GPU usage.
    pub view: &'a View,
}

impl Context<'_> {
    /// Whether the object is new.
    pub fn is_create(&self) -> bool {
        self.request.operation == Operation::Create
    }

    /// Whether the request writes `resource`.
    pub fn is(&self, resource: Resource) -> bool {
        self.request.resource.resource == resource.plural && self.request.resource.group == resource.group
    }

    /// The object's namespace and name.
    pub fn key(&self) -> Key {
        Key::new(self.namespace, self.object.meta.name_or_prefix())
    }

    pub(crate) fn written(&self) -> Written<'_> {
        Written {
            request: self.request,
            key: self.key(),
            object: self.object,
            old: self.old,
        }
    }

    /// The old object's `spec`. An unreadable one counts as none, so that it can be repaired.
    pub fn old_spec<T: DeserializeOwned + Default>(&self) -> Option<T> {
        self.old?.spec().ok()
    }
}
