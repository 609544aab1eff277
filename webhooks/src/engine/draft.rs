//! The object on its way through the mutating policies.

use std::sync::Arc;

use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::verdict::Mutation;
use crate::admission::patch;
use crate::k8s::object::Object;

/// An object that at least one policy has changed.
pub(super) struct Draft {
    original: Value,
    tree: Value,
    /// `tree` as text, for the next policy to read.
    text: Box<RawValue>,
    policies: Vec<Arc<str>>,
}

impl Draft {
    /// The draft in which `policy` has made `object` into `tree`, unless they are the same.
    pub fn start(object: &Object, tree: Value, policy: &Arc<str>) -> Option<Self> {
        let original = object.to_value().ok()?;
        if original == tree {
            return None;
        }
        Some(Self {
            original,
            text: to_raw_value(&tree).ok()?,
            tree,
            policies: vec![policy.clone()],
        })
    }

    /// The draft after `policy` has made it into `tree`.
    pub fn revise(mut self, tree: Value, policy: &Arc<str>) -> Option<Self> {
        if self.tree != tree {
            self.text = to_raw_value(&tree).ok()?;
            self.tree = tree;
            self.policies.push(policy.clone());
        }
        Some(self)
    }

    /// The object as it is now.
    pub fn object(&self) -> Option<Object<'_>> {
        Object::parse(self.text.get()).ok()
    }

    /// All changes together, unless they cancel out.
    pub fn finish(self) -> Option<Mutation> {
        let patch = patch::between(&self.original, &self.tree);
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
