//! Reading a part of the config file, with errors that say where and what to write instead.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::k8s::decode::without_value;
use crate::k8s::json::{child_path, join_path, path_of, path_steps};
use crate::k8s::text::{Quoted, nearest};

/// A mistake in the config file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{message}", if path.is_empty() { String::new() } else { format!("{path}: ") })]
pub struct ConfigError {
    /// The key at fault, as in `policies.gpu-quota.mode`.
    pub path: String,
    /// What is wrong with it.
    pub message: String,
}

impl ConfigError {
    /// A mistake at `path`.
    pub fn new(path: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            path: path.into(),
            message: message.into(),
        }
    }

    /// A name at `path` that is none of `known`. `what` is its sort, such as `key`.
    pub fn unknown<'a>(path: &str, what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let hint = nearest(name, known)
            .map(|near| format!("; did you mean {}?", Quoted(near)))
            .unwrap_or_default();
        Self::new(path, format!("unknown {what} {}{hint}", Quoted(name)))
    }

    /// The same mistake, seen from further up.
    pub fn below(self, parent: &str) -> Self {
        Self {
            path: join_path(parent, &self.path),
            ..self
        }
    }
}

/// Decodes `value`. `taken` are further keys of it that the caller has already removed.
pub fn decode<T: DeserializeOwned>(value: Value, taken: &[&str]) -> Result<T, ConfigError> {
    let value = if value.is_null() {
        Value::Object(Default::default())
    } else {
        value
    };
    serde_path_to_error::deserialize(value).map_err(|error| {
        let (path, message) = (path_of(error.path()), error.inner().to_string());
        // Serde writes "unknown field `x`, expected one of `a`, `b`".
        let mut names = message.split('`').skip(1).step_by(2);
        match (message.split(" `").next(), names.next()) {
            (Some("unknown field"), Some(name)) => {
                let taken = if path_steps(&path).count() == 1 { taken } else { &[] };
                ConfigError::unknown(&path, "key", name, names.chain(taken.iter().copied()))
            }
            (Some("unknown variant"), Some(name)) => ConfigError::unknown(&path, "value", name, names),
            (Some("missing field"), Some(name)) => ConfigError::new(child_path(&path, name), "this key is required"),
            _ => ConfigError::new(path, without_value(&message)),
        }
    })
}

/// Removes `key` from the map `value`, and decodes it.
pub fn take<T: DeserializeOwned>(value: &mut Value, key: &str) -> Result<Option<T>, ConfigError> {
    let found = value
        .as_object_mut()
        .and_then(|map| map.remove(key))
        .filter(|found| !found.is_null());
    found
        .map(|found| decode(found, &[]).map_err(|error| error.below(key)))
        .transpose()
}

/// The schema of `T`, which is a map, with one more key.
pub fn schema_with<T: schemars::JsonSchema>(generator: &mut schemars::SchemaGenerator, key: &str, of: Value) -> Value {
    let mut schema = T::json_schema(generator).to_value();
    *crate::k8s::json::slot(&mut schema, &["properties", key]) = of;
    schema
}
