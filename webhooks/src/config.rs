//! The config file: which policies are on, in which mode, and with which exceptions.

mod exception;

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use admitd_core::k8s::json::child_path;
use admitd_core::k8s::resource::ResourceName;
use admitd_core::store::Namespace;
use schemars::{JsonSchema, SchemaGenerator};
use serde::Deserialize;
use serde_json::{Value, json};

pub use self::exception::Exception;
use crate::policy::builtin::quota::gpu_quota::GpuQuotaPolicy;
use crate::policy::builtin::quota::gpu_quota::reconcilers::FromReconcilers;
use crate::policy::builtin::{self, Builtin, Listing};
use crate::policy::modes::{ModeRule, Modes};
use crate::policy::rules::{Rule, RuleSpec};
use crate::policy::{Declaration, Mode, Policy};
use crate::settings::{ConfigError, decode, take};

/// The configuration of admitd.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[schemars(title = "admitd config")]
struct File {
    /// The mode of every policy and rule that sets none. The default is enforce.
    default_mode: Mode,
    /// Other default modes for some namespaces. The first that matches wins.
    modes: Vec<ModeRule>,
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
    /// Whether a denial leaves an Event in its namespace. Default: true.
    #[schemars(with = "bool")]
    events: Option<bool>,
}

/// A built-in policy or a user's rule, with its settings.
#[derive(Clone)]
pub struct Configured {
    /// Its id.
    pub id: Arc<str>,
    /// Its mode; the strictest, if that differs by namespace.
    pub mode: Mode,
    /// The policy.
    pub policy: Arc<dyn Policy>,
    /// Its mode in each namespace.
    pub(crate) modes: Modes,
}

impl Configured {
    fn new(id: &str, policy: Arc<dyn Policy>, modes: Modes) -> Self {
        Self {
            id: id.into(),
            mode: modes.strictest(),
            policy,
            modes,
        }
    }

    /// What the policy declares, and Namespaces if its modes go by their labels.
    pub fn declare(&self) -> Declaration {
        let declaration = self.policy.declare();
        if self.modes.read_labels() {
            declaration.reading::<Namespace>()
        } else {
            declaration
        }
    }

    /// Gives the policy one mode in every namespace.
    pub fn set_mode(&mut self, mode: Mode) {
        self.modes = Modes {
            rules: Vec::new(),
            otherwise: mode,
        };
        self.mode = mode;
    }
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
    /// Whether denials leave Events.
    pub events: bool,
}

impl Config {
    /// Reads the file's one document. Null, as from an empty file, gives the defaults.
    pub fn parse(mut document: Value) -> Result<Self, ConfigError> {
        drop_empty_sections(&mut document);
        let file: File = decode(document, &[])?;
        ModeRule::check_all(&file.modes)?;
        let defaults = Modes {
            rules: file.modes,
            otherwise: file.default_mode,
        };
        let mut configured = configure_builtins(file.policies, &defaults)?;
        for Configured { policy, .. } in &mut configured {
            if let Some(quota) = (&**policy as &dyn Any).downcast_ref::<GpuQuotaPolicy>() {
                let mut quota = quota.clone();
                quota.from_reconcilers = FromReconcilers::of(&file.reconcilers);
                *policy = Arc::new(quota);
            }
        }
        for (index, rule) in file.rules.into_iter().enumerate() {
            let label = rule_label(&rule);
            let locate = |error: ConfigError| {
                let labelled = ConfigError::new(error.path, label + &error.message);
                labelled.below(&format!("rules[{index}]"))
            };
            let compiled = compile_rule(rule, &defaults, &configured).map_err(locate)?;
            configured.push(compiled);
        }
        let ids: Vec<&str> = configured.iter().map(|policy| &*policy.id).collect();
        for (index, exception) in file.exceptions.iter().enumerate() {
            let locate = |error: ConfigError| error.below(&format!("exceptions[{index}]"));
            exception.check(&ids).map_err(locate)?;
        }
        Ok(Self {
            policies: configured,
            exceptions: file.exceptions,
            reconcilers: file.reconcilers,
            serving_api: file.serving_api,
            events: file.events.unwrap_or(true),
        })
    }

    /// The mode and the settings of a built-in policy.
    pub fn builtin<P: Builtin>(&self) -> (Mode, P) {
        for configured in &self.policies {
            let policy: &dyn Any = &*configured.policy;
            if let Some(settings) = policy.downcast_ref::<P>() {
                return (configured.mode, settings.clone());
            }
        }
        (Mode::Off, P::default())
    }

    /// Each resource that a rule which is on names, with the rule's id.
    pub fn resources_of_rules(&self) -> Vec<(Arc<str>, ResourceName)> {
        let mut named = Vec::new();
        for configured in self.policies.iter().filter(|configured| configured.mode != Mode::Off) {
            let policy: &dyn Any = &*configured.policy;
            let resources = policy.downcast_ref().into_iter().flat_map(Rule::resources);
            named.extend(resources.map(|resource| (configured.id.clone(), resource)));
        }
        named
    }

    /// The JSON Schema of the file. `reconcilers` gives that of each reconciler's settings.
    pub fn schema(reconcilers: impl FnOnce(&mut SchemaGenerator) -> BTreeMap<&'static str, Value>) -> Value {
        let mut generator = SchemaGenerator::default();
        let mut policies = BTreeMap::new();
        for listing in builtin::ALL {
            policies.insert(listing.id, listing.schema(&mut generator));
        }
        let reconcilers = reconcilers(&mut generator);
        let mut schema = generator.into_root_schema_for::<File>().to_value();
        for (key, entries) in [("policies", policies), ("reconcilers", reconcilers)] {
            schema["properties"][key]["properties"] = json!(entries);
            schema["properties"][key]["additionalProperties"] = false.into();
        }
        schema
    }
}

/// Removes sections with nothing behind their key, as when a list's last item is commented out.
fn drop_empty_sections(document: &mut Value) {
    let Some(sections) = document.as_object_mut() else {
        return;
    };
    for key in ["modes", "policies", "rules", "exceptions", "reconcilers"] {
        if sections.get(key).is_some_and(Value::is_null) {
            sections.remove(key);
        }
    }
}

/// Every built-in policy, with the settings that the file has under its id.
fn configure_builtins(mut by_id: BTreeMap<String, Value>, defaults: &Modes) -> Result<Vec<Configured>, ConfigError> {
    let mut configured = Vec::new();
    for listing in builtin::ALL {
        let settings = by_id.remove(listing.id).unwrap_or_default();
        let locate = |error: ConfigError| error.below(&child_path("policies", listing.id));
        configured.push(configure_builtin(listing, settings, defaults).map_err(locate)?);
    }
    if let Some(id) = by_id.keys().next() {
        let known = builtin::ALL.iter().map(|listing| listing.id);
        return Err(ConfigError::unknown(&child_path("policies", id), "policy", id, known));
    }
    Ok(configured)
}

fn configure_builtin(listing: &Listing, mut settings: Value, defaults: &Modes) -> Result<Configured, ConfigError> {
    let mode = take(&mut settings, "mode")?;
    let modes = take(&mut settings, "modes")?.unwrap_or_default();
    let modes = own_modes(modes, mode, defaults)?;
    Ok(Configured::new(listing.id, listing.build(settings)?, modes))
}

/// How an error names a rule, which may be too broken to decode.
fn rule_label(rule: &Value) -> String {
    match rule["id"].as_str() {
        Some(id) => format!("rule {id:?}: "),
        None => String::new(),
    }
}

fn compile_rule(rule: Value, defaults: &Modes, earlier: &[Configured]) -> Result<Configured, ConfigError> {
    let mut spec: RuleSpec = decode(rule, &[])?;
    if earlier.iter().any(|other| *other.id == spec.id) {
        return Err(ConfigError::new("id", "another policy or rule has this id"));
    }
    let id = spec.id.clone();
    let modes = own_modes(std::mem::take(&mut spec.modes), spec.mode, defaults)?;
    Ok(Configured::new(&id, Arc::new(Rule::compile(spec)?), modes))
}

/// A policy's own `modes` come first, then its `mode`, and only without that the defaults.
fn own_modes(mut rules: Vec<ModeRule>, mode: Option<Mode>, defaults: &Modes) -> Result<Modes, ConfigError> {
    ModeRule::check_all(&rules)?;
    if mode.is_none() {
        rules.extend(defaults.rules.iter().cloned());
    }
    let otherwise = mode.unwrap_or(defaults.otherwise);
    Ok(Modes { rules, otherwise })
}
