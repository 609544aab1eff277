//! An object that should exist, and when an existing one of its name counts as ours.

use std::collections::BTreeMap;

use admitd_core::k8s::core::SECRETS;
use admitd_core::k8s::json::{drop_nulls, push, slot};
use admitd_core::k8s::object::Meta;
use admitd_core::k8s::resource::{Key, Resource};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};

use super::reference::Reference;

/// The label that makes an object ours. Its value is the reconciler's id.
pub const LABEL: &str = "admitd.dev/reconciler";

pub struct Derived {
    pub(super) resource: Resource,
    pub(super) key: Key,
    pub(super) body: Value,
    owners: Vec<Reference>,
    /// Fields in which nothing may stand that `body` lacks, whoever put it there.
    pub(super) exclusive: Vec<&'static [&'static str]>,
    adopts_by_labels: bool,
    yields_quietly: bool,
    is_released: fn(&Meta) -> bool,
}

impl Derived {
    /// `content` is the object less its type and metadata. Its nulls are left out.
    pub fn new(resource: Resource, namespace: &str, name: &str, mut content: Value) -> Self {
        drop_nulls(&mut content);
        let namespace_or_null = if namespace.is_empty() { None } else { Some(namespace) };
        let identity = json!({
            "apiVersion": resource.api_version(),
            "kind": resource.kind,
            "metadata": {"name": name, "namespace": namespace_or_null},
        });
        json_patch::merge(&mut content, &identity);
        Self {
            resource,
            key: Key::new(namespace, name),
            body: content,
            owners: Vec::new(),
            exclusive: Vec::new(),
            adopts_by_labels: true,
            yields_quietly: false,
            is_released: |_| false,
        }
    }

    /// Gives a Secret or a ConfigMap exactly these keys.
    pub fn data<K: Into<String>, V: AsRef<str>>(mut self, data: impl IntoIterator<Item = (K, V)>) -> Self {
        let mut stored = BTreeMap::<String, String>::new();
        for (key, text) in data {
            let text = text.as_ref();
            let value = if self.resource == SECRETS {
                BASE64_STANDARD.encode(text)
            } else {
                text.into()
            };
            stored.insert(key.into(), value);
        }
        self.body["data"] = json!(stored);
        self.exclusive(&["data"])
    }

    pub fn exclusive(mut self, path: &'static [&'static str]) -> Self {
        self.exclusive.push(path);
        self
    }

    pub fn labels<K: AsRef<str>, V: AsRef<str>>(self, labels: impl IntoIterator<Item = (K, V)>) -> Self {
        self.with_metadata("labels", labels)
    }

    pub fn annotations<K: AsRef<str>, V: AsRef<str>>(self, annotations: impl IntoIterator<Item = (K, V)>) -> Self {
        self.with_metadata("annotations", annotations)
    }

    fn with_metadata<K: AsRef<str>, V: AsRef<str>>(
        mut self,
        map: &str,
        entries: impl IntoIterator<Item = (K, V)>,
    ) -> Self {
        for (key, value) in entries {
            *slot(&mut self.body, &["metadata", map, key.as_ref()]) = value.as_ref().into();
        }
        self
    }

    /// Gives it its controlling owner. An existing object is then adopted only if it has that owner.
    pub fn owned_by(mut self, owner: Reference) -> Self {
        self.adopts_by_labels = false;
        self.with_owner(owner, json!({"controller": true, "blockOwnerDeletion": true}))
    }

    /// As [`Derived::owned_by`], for an owner that does not control it.
    pub fn attached_to(mut self, owner: Reference) -> Self {
        self.adopts_by_labels = false;
        self.with_owner(owner, json!({}))
    }

    /// Adds one of several owners.
    pub fn shared_by(self, owner: Reference) -> Self {
        self.with_owner(owner, json!({"controller": false, "blockOwnerDeletion": true}))
    }

    fn with_owner(mut self, owner: Reference, mut entry: Value) -> Self {
        let Reference { resource, key, uid } = &owner;
        entry["apiVersion"] = json!(resource.api_version());
        entry["kind"] = json!(resource.kind);
        entry["name"] = json!(key.name);
        entry["uid"] = json!(uid);
        push(&mut self.body, &["metadata", "ownerReferences"], entry);
        self.owners.push(owner);
        self
    }

    /// A foreign object of its name serves as well, and is no cause for an Event.
    pub fn unless_present(self) -> Self {
        Self {
            yields_quietly: true,
            ..self
        }
    }

    /// Users may take the object over, by making `is_released` true of it.
    pub fn released_when(self, is_released: fn(&Meta) -> bool) -> Self {
        Self { is_released, ..self }
    }

    /// Its plural and key.
    pub(super) fn id(&self) -> (&'static str, Key) {
        (self.resource.plural, self.key.clone())
    }

    pub(super) fn reference(&self, uid: &str) -> Reference {
        Reference {
            resource: self.resource,
            key: self.key.clone(),
            uid: uid.into(),
        }
    }

    /// Where Events about it go: to its first owner, or else to the stored object of this `uid`.
    pub(super) fn involved_object(&self, uid: &str) -> Reference {
        match self.owners.first() {
            Some(owner) => owner.clone(),
            None => self.reference(uid),
        }
    }

    /// Whether an existing object that we may not write is worth an Event.
    pub(super) fn warns_about(&self, existing: &Meta) -> bool {
        !self.yields_quietly && !(self.is_released)(existing)
    }

    /// Whether `reconciler` may write the existing object of this name.
    pub fn may_write(&self, existing: &Meta, reconciler: &str) -> bool {
        if (self.is_released)(existing) {
            return false;
        }
        if let Some(marked_by) = existing.label(LABEL) {
            return marked_by == reconciler;
        }
        if self.owners.iter().any(|owner| existing.is_owned_by(&owner.uid)) {
            return true;
        }
        self.adopts_by_labels && self.labels_match(existing)
    }

    /// Whether it has labels beside [`LABEL`], and `existing` has them all.
    fn labels_match(&self, existing: &Meta) -> bool {
        let Some(labels) = self.body["metadata"]["labels"].as_object() else {
            return false;
        };
        let wanted: Vec<_> = labels.iter().filter(|(key, _)| *key != LABEL).collect();
        let has_label = |key: &str, value: &Value| existing.labels.get(key).is_some_and(|own| value == own);
        !wanted.is_empty() && wanted.iter().all(|(key, value)| has_label(key, value))
    }
}
