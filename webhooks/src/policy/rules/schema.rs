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

pub struct Schema(Validator);

impl Schema {
    pub fn compile(schema: &Value) -> Result<Self, ConfigError> {
        match jsonschema::options().offline().build(schema) {
            Ok(validator) => Ok(Self(validator)),
            Err(error) => Err(ConfigError::new(field_path(error.instance_path()), error.to_string())),
        }
    }

    /// Each field that breaks the schema, and how. Values are never quoted: they may be secrets.
    pub fn violations(&self, object: &Value) -> Vec<Violation> {
        let errors = self.0.iter_errors(object).take(MAX_VIOLATIONS);
        errors.map(|error| violation(&error)).collect()
    }
}

fn violation(error: &ValidationError) -> Violation {
    let path = field_path(error.instance_path());
    if let ValidationErrorKind::Required { property } = error.kind()
        && let Some(key) = property.as_str()
    {
        return Violation::new("schema", child_path(&path, key), "is required");
    }
    let path = if path.is_empty() { ROOT.into() } else { path };
    Violation::new("schema", path, error.masked_with("the value").to_string())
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
