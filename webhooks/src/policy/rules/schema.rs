//! The JSON Schema of a rule.

use jsonschema::error::ValidationErrorKind;
use jsonschema::paths::{Location, LocationSegment};
use jsonschema::{ValidationError, Validator};
use serde_json::Value;

use crate::k8s::json::child_path;
use crate::k8s::object::ROOT;
use crate::policy::settings::ConfigError;

/// More would only cost memory: a denial shows a hundred lines.
const MAX_FAULTS: usize = 1000;

pub struct Schema(Validator);

impl Schema {
    pub fn compile(schema: &Value) -> Result<Self, ConfigError> {
        let built = jsonschema::options().offline().build(schema);
        built
            .map(Self)
            .map_err(|error| ConfigError::new(path(error.instance_path()), error.to_string()))
    }

    /// Each field that breaks the schema, and how. Values are never quoted: they may be secrets.
    pub fn faults(&self, object: &Value) -> Vec<(String, String)> {
        self.0
            .iter_errors(object)
            .take(MAX_FAULTS)
            .map(|error| describe(&error))
            .collect()
    }
}

fn describe(error: &ValidationError) -> (String, String) {
    let at = path(error.instance_path());
    match error.kind() {
        ValidationErrorKind::Required {
            property: Value::String(key),
        } => (child_path(&at, key), "is required".into()),
        _ => (
            if at.is_empty() { ROOT.into() } else { at },
            error.masked_with("the value").to_string(),
        ),
    }
}

fn path(location: &Location) -> String {
    location
        .segments()
        .fold(String::new(), |parent, segment| match segment {
            LocationSegment::Property(key) => child_path(&parent, &key),
            LocationSegment::Index(index) => format!("{parent}[{index}]"),
        })
}
