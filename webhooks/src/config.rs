//! The config file: which policies are on, in which mode, and with which exceptions.

mod exception;

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::{JsonSchema, SchemaGenerator};
use serde::Deserialize;
use serde_json::{Value, json};

pub use exception::Exception;

use crate::k8s::json::child_path;
use crate::policy::builtin::{self, Builtin};
use crate::policy::rules::{Rule, RuleSpec};
use crate::policy::settings::{ConfigError, decode, take};
use crate::policy::{Mode, Policy};

/// The configuration of admitd.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[schemars(title = "admitd config")]
struct File {
    /// The mode of every policy and rule that sets none. The default is enforce.
    default_mode: Mode,
    /// The built-in policies, by id.
    policies: BTreeMap<String, Value>,
    /// Your own policies.
    #[schemars(with = "Vec<RuleSpec>")]
    rules: Vec<Value>,
    /// Denials to turn into warnings.
    exceptions: Vec<Exception>,
    /// The reconcilers, by id.
    reconcilers: BTreeMap<String, Value>,
    serving_api: Value,
}

/// A built-in policy or a user's rule, with its settings.
#[derive(Clone)]
pub struct Configured {
    /// Its id.
    pub id: Arc<str>,
    /// Its mode.
    pub mode: Mode,
    /// The policy.
    pub policy: Arc<dyn Policy>,
}

/// A config file that has been checked and compiled.
#[derive(Clone)]
pub struct Config {
    /// Every built-in policy, also those that are off, and then the user's rules.
    pub policies: Vec<Configured>,
    /// The exceptions.
    pub exceptions: Vec<Exception>,
    /// The reconcilers' settings, which are theirs to check.
    pub reconcilers: BTreeMap<String, Value>,
    /// The settings of the serving API, which are its own to check.
    pub serving_api: Value,
}

impl Config {
    /// Reads the file's one document. Null, as from an empty file, gives the defaults.
    pub fn parse(mut document: Value) -> Result<Self, ConfigError> {
        // A key with nothing behind it, as when a list's last item is commented out.
        if let Some(keys) = document.as_object_mut() {
            keys.retain(|key, value| {
                !value.is_null() || !["policies", "rules", "exceptions", "reconcilers"].contains(&&**key)
            });
        }
        let mut file: File = decode(document, &[])?;
        let mut configured = Vec::new();
        for listing in builtin::ALL {
            let mut settings = file.policies.remove(listing.id).unwrap_or_default();
            let located = |error: ConfigError| error.below(&child_path("policies", listing.id));
            let mode = take(&mut settings, "mode")
                .map_err(located)?
                .unwrap_or(file.default_mode);
            configured.push(Configured {
                id: listing.id.into(),
                mode,
                policy: listing.build(settings).map_err(located)?,
            });
        }
        if let Some(id) = file.policies.keys().next() {
            let known = builtin::ALL.iter().map(|listing| listing.id);
            return Err(ConfigError::unknown(&child_path("policies", id), "policy", id, known));
        }
        for (index, rule) in file.rules.into_iter().enumerate() {
            let named = rule
                .get("id")
                .and_then(Value::as_str)
                .map(|id| format!("rule {id:?}: "))
                .unwrap_or_default();
            let compiled = compile(rule, file.default_mode, &configured).map_err(|error| {
                ConfigError::new(error.path, named + &error.message).below(&format!("rules[{index}]"))
            })?;
            configured.push(compiled);
        }
        for (index, exception) in file.exceptions.iter().enumerate() {
            let ids = configured.iter().map(|policy| &*policy.id);
            exception
                .check(ids)
                .map_err(|error| error.below(&format!("exceptions[{index}]")))?;
        }
        Ok(Self {
            policies: configured,
            exceptions: file.exceptions,
            reconcilers: file.reconcilers,
            serving_api: file.serving_api,
        })
    }

    /// The mode and the settings of a built-in policy.
    pub fn builtin<P: Builtin>(&self) -> (Mode, P) {
        let found = self
            .policies
            .iter()
            .find_map(|c| Some((c.mode, (&*c.policy as &dyn Any).downcast_ref::<P>()?.clone())));
        found.unwrap_or_else(|| (Mode::Off, P::default()))
    }

    /// The JSON Schema of the file. `reconcilers` gives that of each reconciler's settings.
    pub fn schema(reconcilers: impl FnOnce(&mut SchemaGenerator) -> BTreeMap<&'static str, Value>) -> Value {
        let mut generator = SchemaGenerator::default();
        let policies: BTreeMap<_, _> = builtin::ALL.iter().map(|l| (l.id, l.schema(&mut generator))).collect();
        let reconcilers = reconcilers(&mut generator);
        let mut schema = generator.into_root_schema_for::<File>().to_value();
        for (key, entries) in [("policies", policies), ("reconcilers", reconcilers)] {
            schema["properties"][key]["properties"] = json!(entries);
            schema["properties"][key]["additionalProperties"] = false.into();
        }
        schema
    }
}

fn compile(rule: Value, default_mode: Mode, earlier: &[Configured]) -> Result<Configured, ConfigError> {
    let spec: RuleSpec = decode(rule, &[])?;
    if earlier.iter().any(|other| *other.id == spec.id) {
        return Err(ConfigError::new("id", "another policy or rule has this id"));
    }
    let (id, mode) = (spec.id.as_str().into(), spec.mode.unwrap_or(default_mode));
    Ok(Configured {
        id,
        mode,
        policy: Arc::new(Rule::compile(spec)?),
    })
}
