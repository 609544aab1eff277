//! Reading a part of the config file, with errors that say where and what to write instead.

use std::fmt;

use admitd_core::k8s::decode::without_value;
use admitd_core::k8s::json::child_path;
use admitd_core::k8s::json::join_path;
use admitd_core::k8s::json::path_of;
use admitd_core::k8s::json::path_steps;
use admitd_core::k8s::json::slot;
use admitd_core::k8s::names::Pattern;
use admitd_core::k8s::names::is_dns_label;
use admitd_core::k8s::selector::Selector;
use admitd_core::k8s::text::Quoted;
use admitd_core::k8s::text::listed;
use admitd_core::k8s::text::nearest;
use schemars::{JsonSchema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// A mistake in the config file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct ConfigError {
    /// The key at fault, as in `policies.gpu-quota.mode`.
    pub path: String,
    /// What is wrong with it.
    pub message: String,
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_empty() {
            write!(f, "{}: ", self.path)?;
        }
        f.write_str(&self.message)
    }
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
        const MOST_LISTED: usize = 10;
        let known: Vec<&str> = known.into_iter().collect();
        let hint = match nearest(name, known.iter().copied()) {
            Some(near) => format!("; did you mean {}?", Quoted(near)),
            None if (1..=MOST_LISTED).contains(&known.len()) => format!("; use one of {}", listed(known)),
            None => String::new(),
        };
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
    serde_path_to_error::deserialize(value)
        .map_err(|error| reword(path_of(error.path()), &error.inner().to_string(), taken))
}

/// Serde's `message` about the key at `path`, in the words of someone who edits the file.
fn reword(path: String, message: &str, taken: &[&str]) -> ConfigError {
    // Serde writes "unknown field `x`, expected one of `a`, `b`".
    let mut names = message.split('`').skip(1).step_by(2);
    let name = names.next().unwrap_or_default();
    if message.starts_with("unknown field `") {
        let mut known: Vec<&str> = names.collect();
        let is_top_level = path_steps(&path).count() == 1;
        if is_top_level {
            known.extend(taken);
        }
        ConfigError::unknown(&path, "key", name, known)
    } else if message.starts_with("unknown variant `") {
        ConfigError::unknown(&path, "value", name, names)
    } else if message.starts_with("missing field `") {
        ConfigError::new(child_path(&path, name), "this key is required")
    } else {
        ConfigError::new(path, without_value(message))
    }
}

/// Removes `key` from the map `value`, and decodes it.
pub fn take<T: DeserializeOwned>(value: &mut Value, key: &str) -> Result<Option<T>, ConfigError> {
    let Some(map) = value.as_object_mut() else {
        return Ok(None);
    };
    match map.remove(key) {
        None | Some(Value::Null) => Ok(None),
        Some(found) => decode(found, &[]).map(Some).map_err(|error| error.below(key)),
    }
}

/// The schema of `T`, which is a map, with one more key.
pub fn schema_with<T: JsonSchema>(generator: &mut SchemaGenerator, key: &str, of: Value) -> Value {
    let mut schema = T::json_schema(generator).to_value();
    *slot(&mut schema, &["properties", key]) = of;
    schema
}

/// Checks the key `namespaces`.
pub(crate) fn check_namespaces(patterns: &[Pattern]) -> Result<(), ConfigError> {
    let can_match = |pattern: &Pattern| match pattern.prefix() {
        Some(prefix) => is_dns_label(&format!("{prefix}a")),
        None => is_dns_label(pattern.as_str()),
    };
    match patterns.iter().position(|pattern| !can_match(pattern)) {
        Some(index) => Err(ConfigError::new(
            format!("namespaces[{index}]"),
            "no namespace can have this name",
        )),
        None => Ok(()),
    }
}

/// One bad selector would make the API server refuse every webhook entry.
pub(crate) fn check_selector(key: &str, selector: &Selector) -> Result<(), ConfigError> {
    match selector.faults().into_iter().next() {
        Some((path, fault)) => Err(ConfigError::new(path, fault).below(key)),
        None => Ok(()),
    }
}
