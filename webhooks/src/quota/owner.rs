//! References to controller owners.

use std::sync::Arc;

use serde::Deserialize;

use crate::k8s::object::{DecodeError, Object};
use crate::k8s::resource::Resource;
use crate::k8s::text::clipped;

/// In bytes. No stored object has a longer name or uid.
const MAX_TEXT: usize = 253;

/// An object of a counted kind, within its namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ObjectId {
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
pub(crate) struct Owner {
    pub id: ObjectId,
    uid: Box<str>,
}

/// A kind that an [`Owner`] can have.
#[derive(Clone)]
pub(crate) struct OwnerKind {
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
    /// The controller of `object`, if it is of one of `kinds`.
    pub fn of(object: &Object, kinds: &[OwnerKind]) -> Result<Option<Arc<Self>>, DecodeError> {
        let references = &object.meta.owner_references;
        let Some(position) = references.iter().position(|reference| reference.controller) else {
            return Ok(None);
        };
        let reference = &references[position];
        if kinds.iter().all(|kind| kind.resource.kind != reference.kind) {
            return Ok(None);
        }
        let group = group_of_owner(object, position)?;
        let is_its_kind = |kind: &&OwnerKind| kind.resource.kind == reference.kind && kind.resource.group == group;
        Ok(kinds.iter().find(is_its_kind).map(|kind| {
            Arc::new(Self {
                id: ObjectId::new(kind.name, &clipped(&reference.name, MAX_TEXT)),
                uid: clipped(&reference.uid, MAX_TEXT).into(),
            })
        }))
    }

    /// Whether it is the object that has `uid`. Files may give none.
    pub fn has_uid(&self, uid: &str) -> bool {
        !uid.is_empty() && *self.uid == *uid
    }
}

/// `Meta` leaves it out, as few readers need it.
fn group_of_owner(object: &Object, position: usize) -> Result<String, DecodeError> {
    #[derive(Deserialize)]
    struct Owned {
        metadata: Metadata,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Metadata {
        owner_references: Vec<Reference>,
    }
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Reference {
        api_version: String,
    }

    let references = object.pick::<Owned>()?.metadata.owner_references;
    let api_version = references.get(position).map(|reference| &reference.api_version);
    let group_and_version = api_version.and_then(|api_version| api_version.split_once('/'));
    Ok(group_and_version.map_or("", |(group, _)| group).into())
}
