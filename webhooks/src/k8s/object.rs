//! An object's JSON text, from which each reader decodes only the fields that it needs.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use super::resource::Key;

/// Labels, annotations, or any other map of strings.
pub type Labels = BTreeMap<String, String>;

/// The parts of `metadata` that policies and reconcilers read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[allow(missing_docs)]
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
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
#[allow(missing_docs)]
pub struct Owner {
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub controller: bool,
}

impl Meta {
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
        self.annotations
            .get(key)
            .map(String::as_str)
            .filter(|value| !value.is_empty())
    }

    /// A label. An empty one counts as absent.
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels
            .get(key)
            .map(String::as_str)
            .filter(|value| !value.is_empty())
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
        self.resource_version.parse().unwrap_or(0)
    }
}

/// A field that does not have the expected type.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{path}: {cause}")]
pub struct DecodeError {
    /// The field, as in `spec.containers[0].name`.
    pub path: String,
    /// What was expected there. It never quotes the value, which may be a secret.
    pub cause: String,
}

/// A Kubernetes object: its metadata, and its text for all the rest.
#[derive(Clone, Debug)]
pub struct Object<'a> {
    /// The decoded metadata.
    pub meta: Meta,
    spec: Option<&'a RawValue>,
    status: Option<&'a RawValue>,
    /// The text that it was read from, and how to find it there.
    source: (&'a str, fn(&str) -> &str),
}

/// What one pass over an object's text picks out.
#[derive(Deserialize)]
pub(crate) struct Outline<'a, M = Meta> {
    metadata: Option<M>,
    #[serde(borrow)]
    spec: Option<&'a RawValue>,
    #[serde(borrow)]
    status: Option<&'a RawValue>,
}

impl<'a> Outline<'a> {
    /// The object that `locate` finds in `text`. Few readers want its whole text, so that is left until then.
    pub(crate) fn within(self, text: &'a str, locate: fn(&str) -> &str) -> Object<'a> {
        Object {
            meta: self.metadata.unwrap_or_default(),
            spec: self.spec,
            status: self.status,
            source: (text, locate),
        }
    }
}

impl<'a> Object<'a> {
    /// Reads the metadata of the object in `text`.
    pub fn parse(text: &'a str) -> Result<Self, DecodeError> {
        let no_map = || fault("", "", "expected a map without repeated keys".into());
        let outline = match serde_json::from_str(text) {
            _ if !text.trim_start().starts_with('{') => return Err(no_map()),
            Ok(outline) => outline,
            Err(_) => {
                let Outline { metadata, spec, status } = serde_json::from_str(text).map_err(|_| no_map())?;
                Outline {
                    metadata: Some(decode_field("metadata", metadata)?),
                    spec,
                    status,
                }
            }
        };
        Ok(outline.within(text, |text| text))
    }

    /// The whole object as JSON text.
    pub fn text(&self) -> &'a str {
        let (text, locate) = self.source;
        locate(text)
    }

    /// Decodes `spec`. An absent one is the default.
    pub fn spec<T: DeserializeOwned + Default>(&self) -> Result<T, DecodeError> {
        decode_field("spec", self.spec)
    }

    /// Decodes `status`. An absent one is the default.
    pub fn status<T: DeserializeOwned + Default>(&self) -> Result<T, DecodeError> {
        decode_field("status", self.status)
    }

    /// Decodes the whole object.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, DecodeError> {
        decode("", self.text())
    }

    /// The whole object as a tree, with every field that we do not know.
    pub fn to_value(&self) -> Result<Value, DecodeError> {
        tree(self.text()).map_err(|cause| DecodeError {
            path: ROOT.into(),
            cause,
        })
    }
}

/// The path of an object as a whole.
pub const ROOT: &str = "(object)";

/// A tree takes up to a hundred times the memory of its text, so its size has a limit of its own.
const MAX_TREE_VALUES: usize = 200_000;

fn tree(text: &str) -> Result<Value, String> {
    if text.len() > MAX_TREE_VALUES && crate::k8s::json::structure(text).count() > 2 * MAX_TREE_VALUES {
        return Err(format!("the object has more than about {MAX_TREE_VALUES} values"));
    }
    serde_json::from_str(text).map_err(|error| error.to_string())
}

fn decode_field<T: DeserializeOwned + Default>(field: &str, raw: Option<&RawValue>) -> Result<T, DecodeError> {
    raw.map_or_else(|| Ok(T::default()), |raw| decode(field, raw.get()))
}

/// Only a failure takes the slow way, which forgives nulls and finds the path.
fn decode<T: DeserializeOwned>(parent: &str, text: &str) -> Result<T, DecodeError> {
    serde_json::from_str(text).or_else(|_| decode_tree(parent, tree(text).map_err(|cause| fault(parent, "", cause))?))
}

/// Decodes `value`, which is the field `parent` of an object. Nulls count as absent.
pub fn decode_tree<T: DeserializeOwned>(parent: &str, mut value: Value) -> Result<T, DecodeError> {
    crate::k8s::json::drop_nulls(&mut value);
    serde_path_to_error::deserialize(value).map_err(|error| {
        fault(
            parent,
            &crate::k8s::json::path_of(error.path()),
            without_value(&error.inner().to_string()),
        )
    })
}

fn fault(parent: &str, path: &str, cause: String) -> DecodeError {
    let path = crate::k8s::json::join_path(parent, path);
    DecodeError {
        path: if path.is_empty() { ROOT.into() } else { path },
        cause,
    }
}

/// Rewrites serde's `invalid type: string "x", expected i64` in a manifest author's words.
pub(crate) fn without_value(message: &str) -> String {
    let Some((found, expected)) = message
        .rsplit_once(", expected ")
        .filter(|_| message.starts_with("invalid "))
    else {
        return message.into();
    };
    let expected = match expected {
        "i32" | "i64" | "u16" | "u32" | "u64" => "a whole number",
        "f64" => "a number",
        "a sequence" => "a list",
        other if other.starts_with("struct ") => "a map",
        other => other,
    };
    let found = match found
        .strip_prefix("invalid type: ")
        .and_then(|rest| rest.split(' ').next())
    {
        Some("string") => "a string",
        Some("integer") => "a number",
        Some("floating") => "a fraction",
        Some("boolean") => "a boolean",
        Some("sequence") => "a list",
        Some("map") => "a map",
        Some("null") => "null",
        _ => "a value out of range",
    };
    format!("expected {expected}, found {found}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, Default, Deserialize, PartialEq)]
    #[serde(default)]
    struct Spec {
        replicas: i64,
        items: Vec<Spec>,
    }

    fn spec(text: &str) -> Result<Spec, String> {
        Object::parse(text)
            .and_then(|object| object.spec())
            .map_err(|error| error.to_string())
    }

    #[test]
    fn a_wrong_type_gives_its_path_but_not_its_value() {
        assert_eq!(
            spec(r#"{"spec":{"items":[{},{"replicas":"hunter2"}]}}"#).unwrap_err(),
            "spec.items[1].replicas: expected a whole number, found a string"
        );
        assert_eq!(
            spec(r#"{"spec":7}"#).unwrap_err(),
            "spec: expected a map, found a number"
        );
        assert_eq!(
            spec(r#"{"metadata":{"labels":{"a.b/c":true}}}"#).unwrap_err(),
            "metadata.labels[a.b/c]: expected a string, found a boolean"
        );
    }

    #[test]
    fn null_counts_as_absent() {
        assert_eq!(
            spec(r#"{"metadata":{"labels":null},"spec":{"items":null}}"#),
            Ok(Spec::default())
        );
    }
}
