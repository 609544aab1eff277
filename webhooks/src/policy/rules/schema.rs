//! The JSON Schema of a rule.

use admitd_core::admission::violation::Violation;
use admitd_core::k8s::json::child_path;
use admitd_core::k8s::object::DecodeError;
use jsonschema::error::ValidationErrorKind;
use jsonschema::paths::{Location, LocationSegment};
use jsonschema::{ValidationError, Validator};
use serde_json::Value;

use super::piece::Piece;
use crate::settings::ConfigError;

/// More would only cost memory: a denial shows a hundred lines.
const MAX_VIOLATIONS: usize = 1000;

/// The validator collects every error before it yields one, each with a copy of its path.
const MAX_ERROR_BYTES: usize = 8 << 20;
const BYTES_PER_ERROR: usize = 256;

pub(super) struct Schema {
    validator: Validator,
    names_replicas: bool,
}

/// A violation, and enough of the value at fault to tell whether an update deepens it.
struct Fault {
    violation: Violation,
    /// For a bound: a number that grows with the distance from it.
    excess: Option<f64>,
    /// For other keywords, the value; unless it is a map, of which the message says what is wrong.
    scalar: Option<Value>,
    /// For `anyOf` and `oneOf`, what is wrong with each alternative.
    of_alternatives: Vec<Fault>,
}

impl Fault {
    fn excuses(&self, new: &Self) -> bool {
        let is_excused = |new: &Self| self.of_alternatives.iter().any(|old| old.excuses(new));
        self.violation == new.violation
            && new.excess <= self.excess
            && new.scalar == self.scalar
            && new.of_alternatives.iter().all(is_excused)
    }
}

impl Schema {
    pub fn compile(schema: &Value) -> Result<Self, ConfigError> {
        match jsonschema::options().offline().build(schema) {
            Ok(validator) => Ok(Self {
                validator,
                names_replicas: schema.to_string().contains(r#""replicas""#),
            }),
            Err(error) => Err(ConfigError::new(field_path(error.instance_path()), error.to_string())),
        }
    }

    pub fn names_replicas(&self) -> bool {
        self.names_replicas
    }

    /// Each field that breaks the schema, and did not as badly in `old`. Values are never quoted: they may be secrets.
    pub fn new_violations(&self, piece: &Piece, old: Option<&Piece>) -> Result<Vec<Violation>, DecodeError> {
        let Some(mut faults) = self.faults(&*piece.tree()?) else {
            let message = "it breaks the schema, and has too many values to say where";
            return Ok(vec![Violation::new("schema", "", message)]);
        };
        if let Some(old) = old.filter(|_| !faults.is_empty())
            && let Ok(old) = old.tree()
            && let Some(old_faults) = self.faults(&old)
        {
            faults.retain(|fault| !old_faults.iter().any(|old| old.excuses(fault)));
        }
        Ok(faults.into_iter().map(|fault| fault.violation).collect())
    }

    /// `None` if the object breaks the schema, and listing where could take too much memory.
    fn faults(&self, object: &Value) -> Option<Vec<Fault>> {
        if self.validator.is_valid(object) {
            return Some(Vec::new());
        }
        if error_bytes(object, 0) > MAX_ERROR_BYTES {
            return None;
        }
        let errors = self.validator.iter_errors(object).take(MAX_VIOLATIONS);
        Some(errors.map(|error| fault(&error)).collect())
    }
}

fn fault(error: &ValidationError) -> Fault {
    use ValidationErrorKind::*;

    let value: &Value = error.instance();
    let size = match value {
        Value::Array(items) => items.len() as f64,
        Value::Object(fields) => fields.len() as f64,
        Value::String(text) => text.chars().count() as f64,
        other => other.as_f64().unwrap_or_default(),
    };
    let excess = match error.kind() {
        Maximum { .. } | ExclusiveMaximum { .. } | MaxItems { .. } | MaxLength { .. } | MaxProperties { .. } => {
            Some(size)
        }
        Minimum { .. } | ExclusiveMinimum { .. } | MinItems { .. } | MinLength { .. } | MinProperties { .. } => {
            Some(-size)
        }
        _ => None,
    };
    let of_alternatives = match error.kind() {
        AnyOf { context } | OneOfNotValid { context } => {
            context.iter().flatten().take(MAX_VIOLATIONS).map(fault).collect()
        }
        _ => Vec::new(),
    };
    Fault {
        of_alternatives,
        violation: violation(error),
        scalar: (excess.is_none() && !value.is_object()).then(|| value.clone()),
        excess,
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
