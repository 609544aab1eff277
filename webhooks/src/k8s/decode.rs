//! Decoding the fields of an object, with errors that give the path and never the value.

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

/// A field that does not have the expected type.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{path}: {cause}")]
pub struct DecodeError {
    /// The field, as in `spec.containers[0].name`.
    pub path: String,
    /// What was expected there. It never quotes the value, which may be a secret.
    pub cause: String,
}

/// The path of an object as a whole.
pub const ROOT: &str = "(object)";

/// A tree takes up to a hundred times the memory of its text, so its size has a limit of its own.
const MAX_TREE_VALUES: usize = 200_000;

pub(super) fn tree(text: &str) -> Result<Value, String> {
    if text.len() > MAX_TREE_VALUES && crate::k8s::json::structure(text).count() > 2 * MAX_TREE_VALUES {
        return Err(format!("the object has more than about {MAX_TREE_VALUES} values"));
    }
    serde_json::from_str(text).map_err(|error| error.to_string())
}

pub(super) fn decode_field<T: DeserializeOwned + Default>(
    field: &str,
    raw: Option<&RawValue>,
) -> Result<T, DecodeError> {
    raw.map_or_else(|| Ok(T::default()), |raw| decode(field, raw.get()))
}

/// Only a failure takes the slow way, which forgives nulls and finds the path.
pub(super) fn decode<T: DeserializeOwned>(parent: &str, text: &str) -> Result<T, DecodeError> {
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

pub(super) fn fault(parent: &str, path: &str, cause: String) -> DecodeError {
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
