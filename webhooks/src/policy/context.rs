//! A request together with all that it is judged against.

use admitd_core::admission::review::{Operation, Request};
use admitd_core::k8s::core::NAME_LABEL;
use admitd_core::k8s::object::Object;
use admitd_core::k8s::resource::{Key, Resource};
use admitd_core::k8s::selector::Selector;
use admitd_core::store::{Namespace, Projection, Reader, Undecided};
use admitd_quota::admit::change::Written;
use serde::de::DeserializeOwned;

use crate::view::View;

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
        self.request.is_for(resource)
    }

    /// Whether its namespace has these labels. A Namespace goes by its own, and other cluster objects pass.
    pub(crate) fn is_in(&self, selector: &Selector) -> Result<bool, Undecided> {
        if selector.is_empty() {
            return Ok(true);
        }
        if self.is(Namespace::RESOURCE) {
            let mut labels = self.object.meta.labels.clone();
            labels.insert(NAME_LABEL.into(), self.object.meta.name.clone());
            return Ok(selector.matches(&labels));
        }
        if self.namespace.is_empty() {
            return Ok(true);
        }
        Namespace::selected(self.namespace, selector, self.read)
    }

    /// Whether the new or the old object has these labels.
    pub(crate) fn has_labels(&self, selector: &Selector) -> bool {
        let mut objects = [self.object].into_iter().chain(self.old);
        objects.any(|object| selector.matches(&object.meta.labels))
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
