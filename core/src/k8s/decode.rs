//! Decoding the fields of an object, with errors that give the path and never the value.

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use super::text::clipped;
use super::{json, weight};

/// A field that does not have the expected type.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{path}: {cause}")]
pub struct DecodeError {
    /// The field, as in `spec.containers[0].name`.
    pub path: String,
    /// What was expected there. It never quotes the value, which may be a secret.
    pub cause: String,
}

impl DecodeError {
    /// An error in the field at `path`; in the object as a whole if that is empty.
    pub fn at(path: &str, cause: impl Into<String>) -> Self {
        let path = if path.is_empty() { ROOT } else { path };
        Self {
            // Both can hold a tenant's map key, and the view keeps them.
            path: clipped(path, MAX_TEXT),
            cause: clipped(&cause.into(), MAX_TEXT),
        }
    }
}

const MAX_TEXT: usize = 1 << 10;

/// The path of an object as a whole.
pub const ROOT: &str = "(object)";

/// Refuses `text`, which is the field `path` of an object, if it would take too much memory to decode.
pub fn check_weight(path: &str, text: &str) -> Result<(), DecodeError> {
    if weight::exceeds(text, weight::MAX_OBJECT) {
        let mib = weight::MAX_OBJECT >> 20;
        let cause = format!("the object has too many values or too much text to read in {mib} MiB");
        return Err(DecodeError::at(path, cause));
    }
    Ok(())
}

/// Parses `text`, which is the field `path` of an object.
pub(super) fn parse_tree(path: &str, text: &str) -> Result<Value, DecodeError> {
    check_weight(path, text)?;
    serde_json::from_str(text).map_err(|error| DecodeError::at(path, error.to_string()))
}

/// Decodes a top-level field. An absent one is the default.
pub(super) fn decode_field<T: DeserializeOwned + Default>(
    field: &str,
    raw: Option<&RawValue>,
) -> Result<T, DecodeError> {
    match raw {
        Some(raw) => decode_text(field, raw.get()),
        None => Ok(T::default()),
    }
}

/// Decodes `text`, which is the field `parent` of an object.
pub(super) fn decode_text<T: DeserializeOwned>(parent: &str, text: &str) -> Result<T, DecodeError> {
    check_weight(parent, text)?;
    if let Ok(decoded) = serde_json::from_str(text) {
        return Ok(decoded);
    }
    // Only a failure takes the slow way, which forgives nulls and finds the path.
    decode_tree(parent, parse_tree(parent, text)?)
}

/// Like [`decode_text`], whatever the weight of what `T` skips.
pub(super) fn pick_from_text<T: DeserializeOwned>(parent: &str, text: &str) -> Result<T, DecodeError> {
    serde_json::from_str(text).or_else(|_| decode_text(parent, text))
}

/// Decodes `value`, which is the field `parent` of an object. Nulls count as absent.
pub fn decode_tree<T: DeserializeOwned>(parent: &str, mut value: Value) -> Result<T, DecodeError> {
    json::drop_nulls(&mut value);
    serde_path_to_error::deserialize(value).map_err(|error| {
        let path = json::join_path(parent, &json::path_of(error.path()));
        DecodeError::at(&path, without_value(&error.inner().to_string()))
    })
}

/// Rewrites serde's `invalid type: string "x", expected i64` in a manifest author's words.
pub fn without_value(message: &str) -> String {
    if !message.starts_with("invalid ") {
        return message.into();
    }
    let Some((found, expected)) = message.rsplit_once(", expected ") else {
        return message.into();
    };
    format!(
        "expected {}, found {}",
        describe_expected(expected),
        describe_found(found)
    )
}

fn describe_expected(expected: &str) -> &str {
    if expected.starts_with("struct ") {
        return "a map";
    }
    match expected {
        "i32" | "i64" | "u16" | "u32" | "u64" => "a whole number",
        "f64" => "a number",
        "a sequence" => "a list",
        other => other,
    }
}

fn describe_found(found: &str) -> &'static str {
    let type_and_value = found.strip_prefix("invalid type: ").unwrap_or_default();
    match type_and_value.split(' ').next() {
        Some("string") => "a string",
        Some("integer") => "a number",
        Some("floating") => "a fraction",
        Some("boolean") => "a boolean",
        Some("sequence") => "a list",
        Some("map") => "a map",
        Some("null") => "null",
        _ => "a value out of range",
    }
}
