//! The object on its way through the mutating policies.

use std::sync::Arc;

use admitd_core::admission::patch;
use admitd_core::k8s::decode::check_weight;
use admitd_core::k8s::object::{DecodeError, Object, ROOT};
use json_patch::Patch;
use json_patch::jsonptr::PointerBuf;
use serde_json::value::RawValue;

use super::verdict::Mutation;
use crate::policy::Revision;

/// It keeps text and no tree, which would take many times the memory.
#[derive(Default)]
pub(super) struct Draft {
    /// The latest change: the object after it, and the patch from the object before it.
    latest: Option<(Box<RawValue>, Patch)>,
    policies: Vec<Arc<str>>,
}

/// What `revision` makes of `object`, and how. `None` if it changes nothing.
pub(super) fn change(object: &Object, revision: Revision) -> Result<Option<(Box<RawValue>, Patch)>, DecodeError> {
    let (text, patch) = match revision {
        Revision::Object(tree) => (Some(tree.to_string()), patch::between(&object.to_value()?, &tree)),
        Revision::Spec(spec) => {
            let at = PointerBuf::from_tokens(["spec"]);
            let patch = patch::between_fields(&at, &object.spec()?, &spec);
            (object.text_with_spec(&spec.to_string()), patch)
        }
    };
    if patch.is_empty() {
        return Ok(None);
    }
    let text = text.ok_or_else(|| DecodeError::at("spec", "it is missing"))?;
    // The next policy has to be able to read it.
    check_weight(ROOT, &text)?;
    let text = RawValue::from_string(text).map_err(|error| DecodeError::at(ROOT, error.to_string()))?;
    Ok(Some((text, patch)))
}

impl Draft {
    pub fn take_up(&mut self, change: (Box<RawValue>, Patch), policy: &Arc<str>) {
        self.latest = Some(change);
        self.policies.push(policy.clone());
    }

    /// The object as it is now, if it has changed.
    pub fn object(&self) -> Option<Object<'_>> {
        let (text, _) = self.latest.as_ref()?;
        Object::parse(text.get()).ok()
    }

    /// All changes together, unless they cancel out.
    pub fn finish(self, original: &Object) -> Option<Mutation> {
        let (object, mut patch) = self.latest?;
        if self.policies.len() > 1 {
            let last = serde_json::from_str(object.get()).ok()?;
            patch = patch::between(&original.to_value().ok()?, &last);
        }
        if patch.is_empty() {
            return None;
        }
        Some(Mutation {
            policies: self.policies,
            patch,
            object,
        })
    }
}
