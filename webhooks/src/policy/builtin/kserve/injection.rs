//! What `connections` and `hardware-profile` share: both edit the Pod part of a KServe service
//! when an annotation asks for it.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::admission::hook::Hook;
use crate::apis::kserve::{ISVCS, LLMS, MODEL_KEYS};
use crate::k8s::json::{self, child_path};
use crate::k8s::object::{DecodeError, Object, decode_tree};
use crate::policy::{Context, Report};

/// Both kinds of service, when they have or had `annotation`.
pub fn hooks(annotation: &str) -> [Hook; 2] {
    let annotated =
        format!("[object, oldObject].exists(o, o != null && '{annotation}' in o.metadata.?annotations.orValue({{}}))");
    [ISVCS, LLMS].map(|resource| Hook::mutate(resource).when(&annotated))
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
    pub tree: Value,
    pub is_llm: bool,
    model_key: Option<&'static str>,
    /// Whether a write was skipped for want of a model.
    missed_model: bool,
}

impl Service {
    /// The new object and the old one. `None` if it is being deleted, and so left alone.
    pub fn pair(cx: &Context) -> Result<Option<(Self, Option<Self>)>, DecodeError> {
        if cx.object.meta.terminating() {
            return Ok(None);
        }
        let is_llm = cx.is(LLMS);
        Ok(Some((
            Self::read(cx.object, is_llm)?,
            cx.old.and_then(|old| Self::read(old, is_llm).ok()),
        )))
    }

    fn read(object: &Object, is_llm: bool) -> Result<Self, DecodeError> {
        let tree = object.to_value()?;
        let model_key = MODEL_KEYS
            .into_iter()
            .find(|key| !is_llm && json::get(&tree, &["spec", "predictor", key]).is_some());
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
        self.path(part, below)
            .unwrap_or_default()
            .into_iter()
            .fold(String::new(), |parent, key| child_path(&parent, key))
    }

    pub fn get(&self, part: Part, below: &[&str]) -> Option<&Value> {
        json::get(&self.tree, &self.path(part, below)?)
    }

    /// A string, unless it is empty.
    pub fn text(&self, part: Part, below: &[&str]) -> Option<&str> {
        json::get_str(&self.tree, &self.path(part, below)?)
    }

    /// A field as a `T`; the default if it is absent.
    pub fn typed<T: DeserializeOwned + Default>(&self, part: Part, below: &[&str]) -> Result<T, DecodeError> {
        self.get(part, below).map_or_else(
            || Ok(T::default()),
            |value| decode_tree(&self.field(part, below), value.clone()),
        )
    }

    /// Whether `old` has the same value there.
    pub fn is_untouched(&self, old: &Self, part: Part, below: &[&str]) -> bool {
        self.get(part, below) == old.get(part, below)
    }

    /// Writes a field and makes its parents, which must be maps if they exist.
    pub fn set(&mut self, part: Part, below: &[&str], value: impl Into<Value>) -> Result<(), DecodeError> {
        let Some(path) = self.path(part, below) else {
            self.missed_model = true;
            return Ok(());
        };
        let mut parents = (0..path.len()).map(|depth| &path[..depth]);
        if let Some(bad) = parents.find(|parent| json::get(&self.tree, parent).is_some_and(|found| !found.is_object()))
        {
            return Err(DecodeError {
                path: self.field(Part::Root, bad),
                cause: "expected a map".into(),
            });
        }
        *json::slot(&mut self.tree, &path) = value.into();
        Ok(())
    }

    /// Notes that there was something to write to the model, and returns whether there is one.
    pub fn needs_model(&mut self) -> bool {
        self.missed_model |= self.model_key.is_none();
        self.model_key.is_some()
    }

    pub fn remove(&mut self, part: Part, below: &[&str]) {
        if let Some(path) = self.path(part, below) {
            json::remove(&mut self.tree, &path);
        }
    }

    /// Drops the items (with the key `""`) or entries of a field of the Pod part for which `drop`
    /// holds, and the field if that empties it.
    pub fn prune(&mut self, field: &str, drop: impl Fn(&str, &Value) -> bool) {
        let path = self.path(Part::Pod, &[field]).unwrap_or_default();
        let emptied = match json::get_mut(&mut self.tree, &path) {
            Some(Value::Array(items)) if !items.is_empty() => {
                items.retain(|item| !drop("", item));
                items.is_empty()
            }
            Some(Value::Object(entries)) if !entries.is_empty() => {
                entries.retain(|key, value| !drop(key, value));
                entries.is_empty()
            }
            _ => false,
        };
        if emptied {
            json::remove(&mut self.tree, &path);
        }
    }

    /// The changed object.
    pub fn finish(self, report: &mut Report) -> Option<Value> {
        if self.missed_model {
            report.warn(
                "spec.predictor.model",
                "there is no model to write to, so that part is skipped",
            );
        }
        Some(self.tree)
    }
}
