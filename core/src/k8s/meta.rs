//! An object's `metadata`.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::resource::{Key, Resource};

/// Labels, annotations, or any other map of strings.
pub type Labels = BTreeMap<String, String>;

/// The parts of `metadata` that policies and reconcilers read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    pub name: String,
    pub generate_name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub labels: Labels,
    pub annotations: Labels,
    pub generation: i64,
    pub creation_timestamp: Option<String>,
    pub deletion_timestamp: Option<String>,
    pub finalizers: Vec<String>,
    pub owner_references: Vec<Owner>,
}

/// An entry of `metadata.ownerReferences`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Owner {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub controller: bool,
}

impl Owner {
    /// Whether the owner is an object of `resource`. Kinds of different groups can have one name, such as `Job`.
    pub fn is_a(&self, resource: &Resource) -> bool {
        let group = self.api_version.split_once('/').map_or("", |(group, _)| group);
        self.kind == resource.kind && group == resource.group
    }
}

impl Meta {
    /// The owner that controls the object.
    pub fn controller(&self) -> Option<&Owner> {
        self.owner_references.iter().find(|owner| owner.controller)
    }

    /// The name; before the API server has generated one, its prefix.
    pub fn name_or_prefix(&self) -> &str {
        if self.name.is_empty() {
            &self.generate_name
        } else {
            &self.name
        }
    }

    /// An annotation. An empty one counts as absent.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        non_empty(&self.annotations, key)
    }

    /// A label. An empty one counts as absent.
    pub fn label(&self, key: &str) -> Option<&str> {
        non_empty(&self.labels, key)
    }

    /// Whether it has this finalizer.
    pub fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers.iter().any(|own| own == finalizer)
    }

    /// Its namespace and name.
    pub fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }

    /// Whether the object with this uid is among its owners.
    pub fn is_owned_by(&self, uid: &str) -> bool {
        self.owner_references.iter().any(|owner| owner.uid == uid)
    }

    /// Whether the object is being deleted.
    pub fn terminating(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    /// `resourceVersion` as a number; 0 for an object that was never stored.
    pub fn version(&self) -> u64 {
        // Rust would read `+1`. The API server does not, and so lets a new object have it.
        let digits = Some(&self.resource_version).filter(|text| !text.starts_with('+'));
        digits.and_then(|text| text.parse().ok()).unwrap_or(0)
    }
}
fn non_empty<'a>(map: &'a Labels, key: &str) -> Option<&'a str> {
    map.get(key).map(String::as_str).filter(|value| !value.is_empty())
}
