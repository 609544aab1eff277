//! Kubernetes' ValidatingAdmissionPolicies, evaluated as the API server would. Only `check` and `audit` do this.

mod definition;
mod matching;
mod params;

use std::collections::BTreeMap;
use std::sync::Arc;

use admitd_core::admission::review::{Request, Sent};
use admitd_core::admission::violation::{MAX_MESSAGE, Violation};
use admitd_core::k8s::object::{DecodeError, Object, ROOT};
use admitd_core::k8s::resource::Resource;
use admitd_core::k8s::text::clipped;
use admitd_core::store::Namespace;
use serde::Deserialize;
use serde_json::Value;

use self::definition::{Definition, Outcome};
use self::matching::{Attributes, MatchResources};
pub use self::params::ParamKind;
use self::params::{ParamRef, Params};
use crate::cel::Input;
use crate::policy::Mode;
use crate::policy::inputs::{self, NAMESPACE_OBJECT, OBJECT, OLD_OBJECT, REQUEST};

const GROUP: &str = "admissionregistration.k8s.io";
/// ValidatingAdmissionPolicies.
pub const POLICIES: Resource =
    Resource::built_in(GROUP, "validatingadmissionpolicies", "ValidatingAdmissionPolicy").cluster_scoped();
/// Their bindings.
pub const BINDINGS: Resource = Resource::built_in(
    GROUP,
    "validatingadmissionpolicybindings",
    "ValidatingAdmissionPolicyBinding",
)
.cluster_scoped();

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Binding {
    policy_name: String,
    param_ref: Option<ParamRef>,
    match_resources: MatchResources,
    validation_actions: Vec<Action>,
}

#[derive(PartialEq, Deserialize)]
enum Action {
    Deny,
    Warn,
    Audit,
}

impl Binding {
    fn mode(&self) -> Mode {
        if self.validation_actions.contains(&Action::Deny) {
            Mode::Enforce
        } else if self.validation_actions.contains(&Action::Warn) {
            Mode::Warn
        } else {
            Mode::Audit
        }
    }
}

/// What one policy has against a request.
#[derive(PartialEq)]
pub struct Objection {
    /// As `vap/<name>`.
    pub policy: Arc<str>,
    /// What is wrong.
    pub violation: Violation,
    /// What its binding's actions come to.
    pub mode: Mode,
}

/// What a request is judged with, beside itself.
#[derive(Default)]
pub struct Setting<'a> {
    /// Its namespace, if that is known.
    pub namespace: Option<&'a Namespace>,
    /// The versions in which its resource is served, if those are known.
    pub versions: Option<&'a [String]>,
}

/// Policies, their bindings, and their params.
#[derive(Default)]
pub struct AdmissionPolicies {
    definitions: BTreeMap<String, Definition>,
    bindings: BTreeMap<String, Binding>,
    params: Params,
}

impl AdmissionPolicies {
    /// Takes `object`, in the place of one of its name, if it is a policy or a binding.
    ///
    /// A policy whose CEL does not compile is taken too, and leaves what it matches undecided.
    pub fn add(&mut self, group: &str, kind: &str, text: &str) -> Result<(), DecodeError> {
        if group != GROUP {
            return Ok(());
        }
        let object = Object::parse(text)?;
        let name = object.meta.name.clone();
        if kind == BINDINGS.kind {
            let binding: Binding = object.spec()?;
            if binding.validation_actions.is_empty() {
                return Err(DecodeError::at("spec.validationActions", "give Deny, Warn or Audit"));
            }
            self.bindings.insert(name, binding);
        } else if kind == POLICIES.kind {
            let definition = Definition::compile(&name, object.spec()?);
            let fault = definition.fault().cloned();
            self.definitions.insert(name, definition);
            return fault.map_or(Ok(()), Err);
        }
        Ok(())
    }

    /// Each policy with each of its bindings, and the name of that.
    fn bound(&self) -> impl Iterator<Item = (&Definition, &str, &Binding)> {
        let bindings = self.bindings.iter();
        bindings
            .filter_map(|(name, binding)| Some((self.definitions.get(&binding.policy_name)?, name.as_str(), binding)))
    }

    /// Whether no policy has a binding.
    pub fn is_empty(&self) -> bool {
        self.bound().next().is_none()
    }

    /// The names of the policies that no binding names, and that therefore do nothing.
    pub fn unbound(&self) -> impl Iterator<Item = &str> {
        let is_unbound = |name: &&String| self.bindings.values().all(|binding| binding.policy_name != **name);
        self.definitions.keys().filter(is_unbound).map(String::as_str)
    }

    /// The kinds of which [`Self::add_param`] should get the objects.
    pub fn param_kinds(&self) -> Vec<ParamKind> {
        let mut kinds: Vec<_> = self
            .bound()
            .filter_map(|(policy, ..)| policy.param_kind.clone())
            .collect();
        kinds.sort();
        kinds.dedup();
        kinds
    }

    /// Takes up that the cluster has `kind`. A policy whose kind is never declared is misconfigured.
    pub fn declare_params(&mut self, kind: &ParamKind, is_namespaced: bool) {
        self.params.declare(kind, is_namespaced);
    }

    /// Takes an object of a declared kind, in the place of one of its name.
    pub fn add_param(&mut self, kind: &ParamKind, text: &str) -> Result<(), DecodeError> {
        self.params.add(kind, &Object::parse(text)?)
    }

    /// Whether a bound policy may match some write of this resource.
    pub fn may_match(&self, group: &str, plural: &str) -> bool {
        let is_exempt = [POLICIES, BINDINGS]
            .iter()
            .any(|own| own.group == group && own.plural == plural);
        !is_exempt
            && self
                .bound()
                .any(|(policy, ..)| policy.constraints.may_match(group, plural))
    }

    /// Whether one that may match this resource selects namespaces by their labels.
    pub fn select_namespaces(&self, group: &str, plural: &str) -> bool {
        self.bound().any(|(policy, _, binding)| {
            let both = [&policy.constraints, &binding.match_resources];
            both.iter().all(|own| own.may_match(group, plural)) && both.iter().any(|own| own.selects_namespaces())
        })
    }

    /// What the policies have against `request`, whose object has been through the mutating phase.
    pub fn objections(&self, request: &Request, setting: &Setting) -> Vec<Objection> {
        if !self.may_match(&request.resource.group, &request.resource.resource) {
            return Vec::new();
        }
        let attributes = Attributes::new(request, setting);
        let mut values = None;
        let mut objections = Vec::new();
        for (policy, name, binding) in self.bound() {
            if !policy.constraints.matches(&attributes) || !binding.match_resources.matches(&attributes) {
                continue;
            }
            let values = values.get_or_insert_with(|| Values::of(&attributes));
            for outcome in self.run(policy, binding, request, values) {
                let (mode, reason, message) = match outcome {
                    Outcome::Failed { reason, message } => (binding.mode(), reason, message),
                    Outcome::Misconfigured(cause) => (
                        Mode::Enforce,
                        "misconfigured",
                        format!("the binding {name} cannot work: {cause}"),
                    ),
                    Outcome::Undecided(cause) => (Mode::Warn, "undecided", format!("undecided: {cause}")),
                };
                let objection = Objection {
                    policy: policy.id.clone(),
                    violation: Violation::new(reason, ROOT, clipped(&message, MAX_MESSAGE)),
                    mode,
                };
                if !objections.contains(&objection) {
                    objections.push(objection);
                }
            }
        }
        objections
    }

    fn run(&self, policy: &Definition, binding: &Binding, request: &Request, values: &Values) -> Vec<Outcome> {
        let (Some(kind), Some(reference)) = (&policy.param_kind, &binding.param_ref) else {
            return policy.run(values, &values.null, request);
        };
        match self.params.find(kind, reference, &request.namespace) {
            Ok(params) => params
                .into_iter()
                .flat_map(|param| policy.run(values, param, request))
                .collect(),
            Err(cause) => policy.misconfigured(cause).into_iter().collect(),
        }
    }
}

/// The inputs that are the same for every policy.
struct Values {
    by_name: [(&'static str, Input); 4],
    null: Input,
}

impl Values {
    fn of(attributes: &Attributes) -> Self {
        let Attributes { request, setting, .. } = attributes;
        let tree = |sent: &Option<Sent>| sent.as_ref()?.as_ref().ok()?.to_value().ok();
        let mut namespace = Value::Null;
        if attributes.is_namespaced() {
            namespace = inputs::namespace_object(&request.namespace, setting.namespace);
            without_empty(&mut namespace["metadata"]);
        }
        let mut described = inputs::request(request);
        described["uid"].take();
        described["requestKind"] = described["kind"].clone();
        described["requestResource"] = described["resource"].clone();
        without_empty(&mut described["userInfo"]);
        without_empty(&mut described);
        let by_name = [
            (OBJECT, tree(&request.object).unwrap_or_default()),
            (OLD_OBJECT, tree(&request.old_object).unwrap_or_default()),
            (REQUEST, described),
            (NAMESPACE_OBJECT, namespace),
        ];
        Self {
            by_name: by_name.map(|(name, value)| (name, value.into())),
            null: Value::Null.into(),
        }
    }
}

/// Go leaves out the fields that are empty.
fn without_empty(value: &mut Value) {
    let is_empty = |field: &Value| match field {
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        other => other.is_null(),
    };
    if let Value::Object(fields) = value {
        fields.retain(|_, field| !is_empty(field));
    }
}
