//! What a reconciler wants for one unit.

use std::time::Duration;

use admitd_webhooks::k8s::object::Meta;
use admitd_webhooks::k8s::resource::{Key, Resource};
use serde_json::{Value, json};

use super::{Derived, Item, Watched};
use crate::kube::Change;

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

/// A change to an object that we do not keep. Edits run in order, until one fails.
pub(super) enum Edit {
    Patch {
        object: Reference,
        subresource: &'static str,
        how: Change,
        body: Value,
    },
    CreateIfAbsent(Derived),
}

/// A Warning Event.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Warning {
    pub about: Reference,
    pub reason: &'static str,
    pub message: String,
}

#[derive(Default)]
pub struct Plan {
    pub(super) objects: Vec<Derived>,
    pub(super) edits: Vec<Edit>,
    pub(super) warnings: Vec<Warning>,
    pub(super) kept: Vec<(Resource, Key)>,
    pub(super) is_partial: bool,
    pub(super) only_creates: bool,
    /// What goes even though the plan is partial.
    pub(super) deleted: Vec<(Resource, Key)>,
    /// A Secret that no watch covers, and the version that was read.
    pub(super) followed: Option<(Key, Option<u64>)>,
    pub(super) again_after: Option<Duration>,
}

impl Plan {
    /// This object should exist.
    pub fn want(&mut self, object: Derived) {
        self.objects.push(object);
    }

    /// Nothing that the unit made before is deleted in this pass.
    pub fn keep_the_rest(&mut self) {
        self.is_partial = true;
    }

    /// Nothing that the unit made before is written or deleted in this pass. What is missing is made.
    pub(crate) fn only_create(&mut self) {
        self.keep_the_rest();
        self.only_creates = true;
    }

    /// This object, if the unit made it, is deleted in spite of [`Plan::keep_the_rest`].
    pub(crate) fn delete(&mut self, resource: Resource, namespace: &str, name: &str) {
        self.deleted.push((resource, Key::new(namespace, name)));
    }

    /// This object, if the unit made it, is neither written nor deleted.
    pub fn keep(&mut self, resource: Resource, namespace: &str, name: &str) {
        self.kept.push((resource, Key::new(namespace, name)));
    }

    /// Creates an object unless there is one of its name, and never touches it again.
    pub fn create(&mut self, object: Derived) {
        self.edits.push(Edit::CreateIfAbsent(object));
    }

    /// A merge patch, whatever else has happened to the object. Call this only on a difference.
    pub fn patch(&mut self, object: Reference, mut body: Value) {
        body["metadata"]["uid"] = object.uid.as_str().into();
        self.edits.push(Edit::Patch {
            object,
            subresource: "",
            how: Change::Merge,
            body,
        });
    }

    /// Patches `item`, as long as it is still as it was read. Call this only on a difference.
    pub fn edit<T: Watched>(&mut self, item: &Item<T>, subresource: &'static str, how: Change, mut body: Value) {
        let identity = json!({
            "apiVersion": T::RESOURCE.api_version(),
            "kind": T::RESOURCE.kind,
            // With the uid, an apply cannot create.
            "metadata": {"name": item.meta.name, "uid": item.meta.uid, "resourceVersion": item.meta.resource_version},
        });
        json_patch::merge(&mut body, &identity);
        self.edits.push(Edit::Patch {
            object: item.reference(),
            subresource,
            how,
            body,
        });
    }

    /// Whether `item` should have `finalizer`. Others stay. Returns whether that takes an edit.
    pub fn finalizer<T: Watched>(&mut self, item: &Item<T>, finalizer: &str, wanted: bool) -> bool {
        let differs = item.meta.has_finalizer(finalizer) != wanted;
        if differs {
            let others = item
                .meta
                .finalizers
                .iter()
                .map(String::as_str)
                .filter(|other| *other != finalizer);
            let all: Vec<&str> = others.chain(wanted.then_some(finalizer)).collect();
            self.edit(item, "", Change::Merge, json!({"metadata": {"finalizers": all}}));
        }
        differs
    }

    /// Emits a Warning Event, once for as long as passes repeat it.
    pub fn warn(&mut self, about: Reference, reason: &'static str, message: impl Into<String>) {
        self.warnings.push(Warning {
            about,
            reason,
            message: message.into(),
        });
    }

    /// Emits a Warning Event on an object that cannot be decoded, saying what follows from that.
    pub(crate) fn warn_unreadable(&mut self, about: Reference, consequence: &str) {
        self.warn(
            about,
            "Unreadable",
            format!("admitd cannot read this object, so {consequence}"),
        );
    }

    /// Runs the unit again after `pause`, even if nothing changes.
    pub fn again_after(&mut self, pause: Duration) {
        self.again_after = Some(self.again_after.map_or(pause, |earlier| earlier.min(pause)));
    }
}
