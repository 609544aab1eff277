//! The interface between the engine and a policy.

pub mod builtin;
mod context;
pub(crate) mod inputs;
pub(crate) mod modes;
pub mod rules;

use std::any::Any;

use admitd_core::admission::hook::Hook;
use admitd_core::admission::violation::Violation;
use admitd_core::store::{Projection, Source, Undecided};
use admitd_quota::ledger::ReservationRequest;
use admitd_quota::usage::hardware::Discovered;
use admitd_quota::workload::registry::CountedKinds;
use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

pub use self::context::Context;

/// What a policy's violations do. A policy patches, and reserves GPUs, only when it is enforced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase", remote = "Self")]
#[schemars(transform = accept_false)]
pub enum Mode {
    /// Deny.
    #[default]
    Enforce,
    /// Admit, with the denial as a warning.
    Warn,
    /// Admit; only logs, metrics and the audit log tell.
    Audit,
    /// Do not run.
    Off,
}

// YAML as kubectl and Helm read it turns a bare `off` into false.
impl<'de> Deserialize<'de> for Mode {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::Bool(false) => Ok(Self::Off),
            Value::String(name) => Self::deserialize(Value::String(name)).map_err(D::Error::custom),
            _ => Err(D::Error::custom("expected enforce, warn, audit or off")),
        }
    }
}

fn accept_false(schema: &mut schemars::Schema) {
    if let Some(Value::Array(modes)) = schema.get_mut("oneOf") {
        modes.push(serde_json::json!({"const": false, "description": "The same as off."}));
    }
}

impl Mode {
    /// The name in the config file.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Enforce => "enforce",
            Self::Warn => "warn",
            Self::Audit => "audit",
            Self::Off => "off",
        }
    }
}

/// All that a policy asks of admitd. Registration, watches and RBAC are derived from it.
#[derive(Clone, Debug, Default)]
pub struct Declaration {
    /// The requests that it sees.
    pub hooks: Vec<Hook>,
    /// What it reads from the view.
    pub sources: Vec<Source>,
    /// How the view should charge workloads, if it reads GPU usage.
    pub charges: Option<CountedKinds>,
}

impl Declaration {
    /// A policy with these hooks that reads nothing.
    pub fn new(hooks: impl IntoIterator<Item = Hook>) -> Self {
        Self {
            hooks: hooks.into_iter().collect(),
            ..Self::default()
        }
    }

    /// Also reads `T`.
    pub fn reading<T: Projection>(mut self) -> Self {
        self.sources.push(Source::of::<T>());
        self
    }
}

/// A pure function of a request, the view and the policy's settings, which are `self`.
pub trait Policy: Any + Send + Sync {
    /// What it guards and reads.
    fn declare(&self) -> Declaration;

    /// The hooks of the declaration with wider conditions, if those depend on what the cluster has.
    fn hooks_with(&self, _discovered: &Discovered) -> Option<Vec<Hook>> {
        None
    }

    /// The hooks that other settings would give it. Their paths are served all the same, since
    /// another replica may take up those settings a moment earlier.
    fn dormant_hooks(&self) -> Vec<Hook> {
        Vec::new()
    }

    /// Returns the object as it should be, or `None` to leave it. Applying this to its own result
    /// must change nothing.
    fn mutate(&self, _cx: &Context, _report: &mut Report) -> Result<Option<Revision>, Undecided> {
        Ok(None)
    }

    /// Reports what is wrong with the object.
    fn validate(&self, _cx: &Context, _report: &mut Report) -> Result<(), Undecided> {
        Ok(())
    }
}

/// An object, or its `spec`, as a policy wants it.
pub enum Revision {
    Object(Value),
    /// A new `spec` for an object that has one. Its `metadata`, which is most of many objects, is then never parsed.
    Spec(Value),
}

/// What one policy says, before its mode is applied.
#[derive(Debug, Default)]
pub struct Report {
    pub(crate) violations: Vec<Violation>,
    pub(crate) remarks: Vec<Remark>,
    /// The reasons why its patch gives the request less than it asks for.
    pub(crate) reductions: Vec<Violation>,
    pub(crate) reservation: Option<ReservationRequest>,
    /// Whether its patch stands in for a denial, and so is not made where an exception applies.
    pub(crate) patch_restricts: bool,
    /// The violation of an object that lacks the policy's own patch.
    pub(crate) missing_patch: Option<Violation>,
}

/// A warning about the field at `path`.
#[derive(Debug)]
pub(crate) struct Remark {
    pub path: String,
    pub message: String,
}

impl Report {
    /// Objects to the field at `path`.
    pub fn deny(&mut self, reason: &'static str, path: impl Into<String>, message: impl Into<String>) {
        self.violations.push(Violation::new(reason, path, message));
    }

    /// Objects to each of `violations`.
    pub fn deny_all(&mut self, violations: impl IntoIterator<Item = Violation>) {
        self.violations.extend(violations);
    }

    /// Objects to each of `violations` that the old object did not have in the same words.
    pub fn deny_new(&mut self, violations: Vec<Violation>, old: Option<Vec<Violation>>) {
        let old = old.unwrap_or_default();
        self.deny_all(violations.into_iter().filter(|violation| !old.contains(violation)));
    }

    /// Objects that the policy's own patch is missing. That counts only where the policy patches: in `enforce`
    /// mode, and without an exception.
    pub fn require_patch(&mut self, path: impl Into<String>, message: impl Into<String>) {
        self.missing_patch = Some(Violation::new("unpatched", path, message));
    }

    /// Remarks on the field at `path` without objecting.
    pub fn warn(&mut self, path: impl Into<String>, message: impl Into<String>) {
        self.remarks.push(Remark {
            path: path.into(),
            message: message.into(),
        });
    }
}
