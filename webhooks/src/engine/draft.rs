//! The object on its way through the mutating policies.

use std::sync::Arc;

use json_patch::Patch;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::verdict::Mutation;
use crate::admission::patch;
use crate::k8s::decode::check_weight;
use crate::k8s::object::{DecodeError, Object, ROOT};

/// An object that at least one policy has changed. To save a copy, it does not keep the original.
pub(super) struct Draft {
    tree: Value,
    /// `tree` as text, for the next policy to read.
    text: Box<RawValue>,
    policies: Vec<Arc<str>>,
    /// From the original to `tree`. Once a second policy has changed it, the original must be read again.
    patch: Option<Patch>,
}

impl Draft {
    /// The draft in which `policy` has made `object` into `tree`, unless they are the same.
    pub fn start(object: &Object, tree: Value, policy: &Arc<str>) -> Result<Option<Self>, DecodeError> {
        let text = text_of(&tree)?;
        let patch = patch::between(&object.to_value()?, &tree);
        if patch.is_empty() {
            return Ok(None);
        }
        Ok(Some(Self {
            tree,
            text,
            policies: vec![policy.clone()],
            patch: Some(patch),
        }))
    }

    /// Takes up that `policy` has made it into `tree`.
    pub fn revise(&mut self, tree: Value, policy: &Arc<str>) -> Result<(), DecodeError> {
        if self.tree != tree {
            self.text = text_of(&tree)?;
            self.tree = tree;
            self.patch = None;
            self.policies.push(policy.clone());
        }
        Ok(())
    }

    /// The object as it is now.
    pub fn object(&self) -> Option<Object<'_>> {
        Object::parse(self.text.get()).ok()
    }

    /// All changes together, unless they cancel out.
    pub fn finish(self, original: &Object) -> Option<Mutation> {
        let patch = match self.patch {
            Some(patch) => patch,
            // `start` has read the same text.
            None => patch::between(&original.to_value().ok()?, &self.tree),
        };
        if patch.is_empty() {
            return None;
        }
        Some(Mutation {
            policies: self.policies,
            patch,
            object: self.text,
        })
    }
}

/// Fails if a policy has made the object too heavy for the next one to read.
fn text_of(tree: &Value) -> Result<Box<RawValue>, DecodeError> {
    let text = to_raw_value(tree).map_err(|error| DecodeError::at(ROOT, error.to_string()))?;
    check_weight(ROOT, text.get())?;
    Ok(text)
}
