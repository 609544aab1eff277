//! What `connections` and `hardware-profile` share: both edit the Pod part of a KServe service
//! when an annotation asks for it.

pub(super) mod note;

use admitd_core::admission::hook::Hook;
use admitd_core::apis::kserve::{ISVCS, LLMS, MODEL_KEYS};
use admitd_core::k8s::core::LAST_APPLIED;
use admitd_core::k8s::json::{self, child_path};
use admitd_core::k8s::object::{DecodeError, Object, decode_tree};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::policy::{Context, Report};

/// The hooks on both kinds of service, when they have or had `annotation`.
///
/// The mutating hooks fail open, although the patch is required. When a call to a hook that fails closed breaks
/// off, the API server shows its URL to the user, and with that URL's token anyone could read what these policies
/// read. So it is the validating hooks that fail closed. They read no Secret and no profile, and go by the policy's [`note`].
pub fn hooks(annotation: &str) -> Vec<Hook> {
    let annotated =
        format!("[object, oldObject].exists(o, o != null && '{annotation}' in o.metadata.?annotations.orValue({{}}))");
    let both_phases = |resource| [Hook::mutate(resource).fail_open(), Hook::validate(resource)];
    let hooks = [ISVCS, LLMS].into_iter().flat_map(both_phases);
    hooks.map(|hook| hook.when(&annotated)).collect()
}

/// Why an annotation cannot be followed.
#[derive(Debug, PartialEq, Eq)]
pub struct Problem {
    pub reason: &'static str,
    pub message: String,
}

impl Problem {
    /// Denies, or only warns if the stored object has the same problem.
    pub fn report(self, annotation: &str, as_before: bool, report: &mut Report) {
        let path = child_path("metadata.annotations", annotation);
        if as_before {
            report.warn(path, self.message)
        } else {
            report.deny(self.reason, path, self.message)
        }
    }
}

/// A part of a service.
#[derive(Clone, Copy)]
pub enum Part {
    /// The whole object.
    Root,
    /// `spec.predictor`, or an LLMInferenceService's `spec.template`.
    Pod,
    /// The predictor's model, under whichever key it has. It is never created.
    Model,
}

/// A service as a tree, to read and change by [`Part`].
pub struct Service {
    tree: Value,
    pub is_llm: bool,
    model_key: Option<&'static str>,
    /// Whether a write was skipped for want of a model.
    missed_model: bool,
}

impl Service {
    /// The service being written.
    pub fn written(cx: &Context) -> Result<Self, DecodeError> {
        Self::read(cx.object, cx.is(LLMS))
    }

    /// The service that it replaces, if there is a readable one.
    pub fn stored(cx: &Context) -> Option<Self> {
        Self::read(cx.old?, cx.is(LLMS)).ok()
    }

    pub fn read(object: &Object, is_llm: bool) -> Result<Self, DecodeError> {
        let tree = object.to_value()?;
        let is_given = |key: &&str| json::get(&tree, &["spec", "predictor", key]).is_some();
        let model_key = if is_llm {
            None
        } else {
            MODEL_KEYS.into_iter().find(is_given)
        };
        Ok(Self {
            tree,
            is_llm,
            model_key,
            missed_model: false,
        })
    }

    fn path<'a>(&self, part: Part, below: &[&'a str]) -> Option<Vec<&'a str>> {
        let start: &[&str] = match part {
            Part::Root => &[],
            Part::Pod if self.is_llm => &["spec", "template"],
            Part::Pod => &["spec", "predictor"],
            Part::Model => &["spec", "predictor", self.model_key?],
        };
        Some([start, below].concat())
    }

    /// A field's path, as messages write it.
    pub fn field(&self, part: Part, below: &[&str]) -> String {
        let mut field = String::new();
        for key in self.path(part, below).unwrap_or_default() {
            field = child_path(&field, key);
        }
        field
    }

    pub fn get(&self, part: Part, below: &[&str]) -> Option<&Value> {
        json::get(&self.tree, &self.path(part, below)?)
    }

    /// A string, unless it is empty.
    pub fn text(&self, part: Part, below: &[&str]) -> Option<&str> {
        json::get_str(&self.tree, &self.path(part, below)?)
    }

    /// Whether the manifest that the user has applied states this field, which is then theirs whoever wrote it first.
    pub fn is_in_applied_manifest(&self, part: Part, below: &[&str]) -> bool {
        let Some(path) = self.path(part, below) else {
            return false;
        };
        let last_applied = json::get_str(&self.tree, &["metadata", "annotations", LAST_APPLIED]);
        let manifest: Value = last_applied
            .and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or_default();
        let by_client = json::get(&manifest, &path).is_some_and(|value| json::get(&self.tree, &path) == Some(value));

        let mut managers = self.tree["metadata"]["managedFields"].as_array().into_iter().flatten();
        let owns_it = |manager: &Value| {
            let mut keys = path.iter().map(|key| format!("f:{key}"));
            manager["operation"] == "Apply" && keys.try_fold(&manager["fieldsV1"], Value::get).is_some()
        };
        by_client || managers.any(owns_it)
    }

    /// A field as a `T`; the default if it is absent.
    pub fn typed<T: DeserializeOwned + Default>(&self, part: Part, below: &[&str]) -> Result<T, DecodeError> {
        match self.get(part, below) {
            Some(value) => decode_tree(&self.field(part, below), value.clone()),
            None => Ok(T::default()),
        }
    }

    /// Writes a field and makes its parents, which must be maps if they exist.
    pub fn set(&mut self, part: Part, below: &[&str], value: impl Into<Value>) -> Result<(), DecodeError> {
        let Some(path) = self.path(part, below) else {
            self.missed_model = true;
            return Ok(());
        };
        for depth in 0..path.len() {
            let parent = &path[..depth];
            if json::get(&self.tree, parent).is_some_and(|found| !found.is_object()) {
                return Err(DecodeError::at(&self.field(Part::Root, parent), "expected a map"));
            }
        }
        *json::slot(&mut self.tree, &path) = value.into();
        Ok(())
    }

    /// Notes that there was something to write to the model, and returns whether there is one.
    pub fn needs_model(&mut self) -> bool {
        if self.model_key.is_none() {
            self.missed_model = true;
        }
        self.model_key.is_some()
    }

    pub fn remove(&mut self, part: Part, below: &[&str]) {
        if let Some(path) = self.path(part, below) {
            json::remove(&mut self.tree, &path);
        }
    }

    /// Drops the items (with the key `""`) or entries of a field of the Pod part that are
    /// `unwanted`, and the field if that empties it.
    pub fn prune(&mut self, field: &str, unwanted: impl Fn(&str, &Value) -> bool) {
        let path = self.path(Part::Pod, &[field]).unwrap_or_default();
        let emptied = match json::get_mut(&mut self.tree, &path) {
            Some(Value::Array(items)) if !items.is_empty() => {
                items.retain(|item| !unwanted("", item));
                items.is_empty()
            }
            Some(Value::Object(entries)) if !entries.is_empty() => {
                entries.retain(|key, value| !unwanted(key, value));
                entries.is_empty()
            }
            _ => false,
        };
        if emptied {
            json::remove(&mut self.tree, &path);
        }
    }

    /// The changed object.
    pub fn finish(self, report: &mut Report) -> Value {
        if self.missed_model {
            report.warn(
                "spec.predictor.model",
                "there is no model to write to, so that part is skipped",
            );
        }
        self.tree
    }
}
