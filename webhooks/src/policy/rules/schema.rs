//! The JSON Schema of a rule.

use jsonschema::error::ValidationErrorKind;
use jsonschema::paths::{Location, LocationSegment};
use jsonschema::{ValidationError, Validator};
use serde_json::Value;

use crate::admission::violation::Violation;
use crate::k8s::json::child_path;
use crate::k8s::object::ROOT;
use crate::policy::settings::ConfigError;

/// More would only cost memory: a denial shows a hundred lines.
const MAX_VIOLATIONS: usize = 1000;

/// The validator collects every error before it yields one, each with a copy of its path.
const MAX_ERROR_BYTES: usize = 8 << 20;
const BYTES_PER_ERROR: usize = 256;

pub struct Schema(Validator);

impl Schema {
    pub fn compile(schema: &Value) -> Result<Self, ConfigError> {
        match jsonschema::options().offline().build(schema) {
            Ok(validator) => Ok(Self(validator)),
            Err(error) => Err(ConfigError::new(field_path(error.instance_path()), error.to_string())),
        }
    }

    /// Each field that breaks the schema, and how. Values are never quoted: they may be secrets.
    ///
    /// `None` if the object breaks the schema, and listing where could take too much memory.
    pub fn violations(&self, object: &Value) -> Option<Vec<Violation>> {
        if self.0.is_valid(object) {
            return Some(Vec::new());
        }
        if error_bytes(object, 0) > MAX_ERROR_BYTES {
            return None;
        }
        let errors = self.0.iter_errors(object).take(MAX_VIOLATIONS);
        Some(errors.map(|error| violation(&error)).collect())
    }
}

/// The memory of one error for `value` and one for each value in it.
fn error_bytes(value: &Value, path_length: usize) -> usize {
    let below = match value {
        Value::Array(items) => items.iter().map(|item| error_bytes(item, path_length)).sum(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, field)| error_bytes(field, path_length + key.len()))
            .sum(),
        _ => 0,
    };
    BYTES_PER_ERROR + path_length + below
}

fn violation(error: &ValidationError) -> Violation {
    let mut path = field_path(error.instance_path());
    let mut message = error.masked_with("the value").to_string();
    if let ValidationErrorKind::Required { property } = error.kind()
        && let Some(key) = property.as_str()
    {
        path = child_path(&path, key);
        message = "is required".into();
    }
    if path.is_empty() {
        path = ROOT.into();
    }
    // With its whole path, so that it equals an old object's violation only at the same field.
    Violation {
        reason: "schema",
        path,
        message,
        quota: None,
    }
}

fn field_path(location: &Location) -> String {
    let mut path = String::new();
    for segment in location.segments() {
        path = match segment {
            LocationSegment::Property(key) => child_path(&path, &key),
            LocationSegment::Index(index) => format!("{path}[{index}]"),
        };
    }
    path
}
