//! What makes a policy a built-in one.

use std::sync::Arc;

use schemars::{JsonSchema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::policy::modes::ModeRule;
use crate::policy::{Mode, Policy};
use crate::settings::{ConfigError, decode, schema_with};

/// A policy that ships with admitd. Its doc comment, and those of its fields, are what
/// `admitd print policies` and `admitd print schema` say about it.
pub trait Builtin: Policy + Clone + Default + DeserializeOwned + JsonSchema {
    /// Its name in the config file, in denials and in metrics.
    const ID: &str;

    /// Finds the mistakes in its settings that their types let through.
    fn check(&self) -> Result<(), ConfigError> {
        Ok(())
    }
}

/// A [`Builtin`] as a value.
pub struct Listing {
    /// See [`Builtin::ID`].
    pub id: &'static str,
    build: fn(Value) -> Result<Arc<dyn Policy>, ConfigError>,
    schema: fn(&mut SchemaGenerator, &str, Value) -> Value,
}

impl Listing {
    pub(super) const fn of<P: Builtin>() -> Self {
        Self {
            id: P::ID,
            build: build::<P>,
            schema: schema_with::<P>,
        }
    }

    /// The policy with these settings.
    pub fn build(&self, settings: Value) -> Result<Arc<dyn Policy>, ConfigError> {
        (self.build)(settings)
    }

    /// The JSON Schema of its settings, `mode` among them.
    pub fn schema(&self, generator: &mut SchemaGenerator) -> Value {
        let mode = generator.subschema_for::<Mode>().to_value();
        let mut schema = (self.schema)(generator, "mode", mode);
        schema["properties"]["modes"] = generator.subschema_for::<Vec<ModeRule>>().to_value();
        schema
    }
}

fn build<P: Builtin>(settings: Value) -> Result<Arc<dyn Policy>, ConfigError> {
    let policy: P = decode(settings, &["mode", "modes"])?;
    policy.check()?;
    Ok(Arc::new(policy))
}
