//! What a reconciler wants for one unit.

use std::collections::HashSet;
use std::time::Duration;

use admitd_core::k8s::resource::{Key, Resource};
use serde_json::{Value, json};

use super::derived::Derived;
use super::item::{Item, Watched};
use super::recorder::Warning;
use super::reference::Reference;
use super::secret_watch::SecretVersion;
use crate::kube::Change;

/// A change to an object that we do not keep. Edits run in order, until one fails.
pub(super) enum Edit {
    Patch(Patch),
    CreateIfAbsent(Derived),
}

pub(super) struct Patch {
    pub object: Reference,
    pub subresource: &'static str,
    pub change: Change,
    pub body: Value,
}

impl Edit {
    pub fn object(&self) -> Reference {
        match self {
            Self::Patch(patch) => patch.object.clone(),
            Self::CreateIfAbsent(object) => object.reference(""),
        }
    }
}

#[derive(Default)]
pub struct Plan {
    pub(super) objects: Vec<Derived>,
    pub(super) edits: Vec<Edit>,
    pub(super) warnings: Vec<Warning>,
    kept: Vec<(Resource, Key)>,
    pub(super) is_partial: bool,
    pub(super) only_creates: bool,
    /// What goes even though the plan is partial.
    pub(super) deleted: Vec<(Resource, Key)>,
    /// A Secret that no watch covers, and the version that was read.
    pub(super) followed: Option<SecretVersion>,
    pub(super) requeue_after: Option<Duration>,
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
        self.edits.push(Edit::Patch(Patch {
            object,
            subresource: "",
            change: Change::Merge,
            body,
        }));
    }

    /// Patches `item`, as long as it is still as it was read. Call this only on a difference.
    pub fn edit<T: Watched>(&mut self, item: &Item<T>, subresource: &'static str, change: Change, mut body: Value) {
        let identity = json!({
            "apiVersion": T::RESOURCE.api_version(),
            "kind": T::RESOURCE.kind,
            // With the uid, an apply cannot create.
            "metadata": {"name": item.meta.name, "uid": item.meta.uid, "resourceVersion": item.meta.resource_version},
        });
        json_patch::merge(&mut body, &identity);
        self.edits.push(Edit::Patch(Patch {
            object: item.reference(),
            subresource,
            change,
            body,
        }));
    }

    /// Whether `item` should have `finalizer`. Others stay. Returns whether that takes an edit.
    pub fn finalizer<T: Watched>(&mut self, item: &Item<T>, finalizer: &str, wanted: bool) -> bool {
        const { assert!(T::KEEPS_FINALIZERS, "the edit would remove the finalizers of others") };
        if item.meta.has_finalizer(finalizer) == wanted {
            return false;
        }
        let mut finalizers = item.meta.finalizers.clone();
        if wanted {
            finalizers.push(finalizer.into());
        } else {
            finalizers.retain(|other| other != finalizer);
        }
        self.edit(item, "", Change::Merge, json!({"metadata": {"finalizers": finalizers}}));
        true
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
    pub fn requeue_after(&mut self, pause: Duration) {
        if self.requeue_after.is_none_or(|planned| pause < planned) {
            self.requeue_after = Some(pause);
        }
    }

    /// The plural and the key of each object that is to stay.
    pub(super) fn wanted(&self) -> HashSet<(&'static str, Key)> {
        let mut wanted: HashSet<_> = self.objects.iter().map(Derived::id).collect();
        for (resource, key) in &self.kept {
            wanted.insert((resource.plural, key.clone()));
        }
        wanted
    }
}
