//! Kubernetes' ValidatingAdmissionPolicies and MutatingAdmissionPolicies, evaluated as the API server would.
//! Only `check` and `audit` do this.

mod definition;
mod matching;
mod merge;
mod mutation;
mod outcome;
mod params;
mod plugins;
mod values;

use std::collections::BTreeMap;
use std::sync::Arc;

use admitd_core::admission::hook::Phase;
use admitd_core::admission::review::Request;
use admitd_core::admission::violation::{MAX_MESSAGE, Violation};
use admitd_core::k8s::object::{DecodeError, Object, ROOT};
use admitd_core::k8s::resource::Resource;
use admitd_core::k8s::selector::Selector;
use admitd_core::k8s::text::clipped;
use admitd_core::store::Namespace;
use serde::Deserialize;
use serde_json::Value;

use self::definition::Definition;
use self::matching::{Attributes, MatchResources};
use self::outcome::Outcome;
pub use self::params::ParamKind;
use self::params::{ParamRef, Params};
use self::values::Values;
use crate::cel::Input;
use crate::policy::Mode;

const GROUP: &str = "admissionregistration.k8s.io";
/// The reason of an objection that only the API server could settle.
pub const UNDECIDED: &str = "undecided";

/// The resources of the policies of one phase.
pub struct PolicyKind {
    pub phase: Phase,
    pub policies: Resource,
    pub bindings: Resource,
}

const fn resource(plural: &'static str, kind: &'static str) -> Resource {
    Resource::custom(GROUP, plural, kind, &["v1", "v1beta1", "v1alpha1"]).cluster_scoped()
}

pub const POLICY_KINDS: [PolicyKind; 2] = [
    PolicyKind {
        phase: Phase::Mutate,
        policies: resource("mutatingadmissionpolicies", "MutatingAdmissionPolicy"),
        bindings: resource("mutatingadmissionpolicybindings", "MutatingAdmissionPolicyBinding"),
    },
    PolicyKind {
        phase: Phase::Validate,
        policies: resource("validatingadmissionpolicies", "ValidatingAdmissionPolicy"),
        bindings: resource("validatingadmissionpolicybindings", "ValidatingAdmissionPolicyBinding"),
    },
];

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
        // The binding of a mutating policy has no actions.
        if self.validation_actions.is_empty() || self.validation_actions.contains(&Action::Deny) {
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
    /// As `vap/<name>` or `map/<name>`.
    pub policy: Arc<str>,
    /// What is wrong.
    pub violation: Violation,
    /// What its binding's actions come to.
    pub mode: Mode,
}

/// What a request is judged with, beside itself.
pub struct Setting<'a> {
    /// Its namespace, if that is known.
    pub namespace: Option<&'a Namespace>,
    /// The versions in which its resource is served, if those are known.
    pub versions: Option<&'a [String]>,
    /// Whether those versions have different fields.
    pub versions_differ: bool,
    pub is_built_in: bool,
    /// Whether the params were read from a cluster, so that one which is not known does not exist.
    pub has_cluster: bool,
    /// The schema in its CRD, if that is known.
    pub schema: Option<&'a Value>,
    /// Fills in the defaults of its kind, as the API server does after each mutation.
    pub apply_defaults: &'a dyn Fn(&mut Value),
}

/// What the mutating policies have made of an object.
#[derive(Default)]
pub struct Mutated {
    /// `None` if none has changed it.
    pub object: Option<Value>,
    /// The ids of those that have.
    pub policies: Vec<Arc<str>>,
    pub objections: Vec<Objection>,
}

/// Policies, their bindings, and their params.
#[derive(Default)]
pub struct AdmissionPolicies {
    definitions: BTreeMap<(Phase, String), Definition>,
    bindings: BTreeMap<(Phase, String), Binding>,
    params: Params,
}

/// A policy with one of its bindings.
#[derive(Clone, Copy)]
struct Bound<'a> {
    phase: Phase,
    policy: &'a Definition,
    binding_name: &'a str,
    binding: &'a Binding,
}

impl AdmissionPolicies {
    /// Takes `object`, in the place of one of its name, if it is a policy or a binding.
    ///
    /// A policy whose CEL does not compile is taken too, and leaves what it matches undecided.
    pub fn add(&mut self, group: &str, kind: &str, text: &str) -> Result<(), DecodeError> {
        let is_it = |own: &&PolicyKind| group == GROUP && [own.policies.kind, own.bindings.kind].contains(&kind);
        let Some(&PolicyKind { phase, bindings, .. }) = POLICY_KINDS.iter().find(is_it) else {
            return Ok(());
        };
        let object = Object::parse(text)?;
        let name = object.meta.name.clone();
        if kind == bindings.kind {
            let binding: Binding = object.spec()?;
            if phase == Phase::Validate && binding.validation_actions.is_empty() {
                return Err(DecodeError::at("spec.validationActions", "give Deny, Warn or Audit"));
            }
            self.bindings.insert((phase, name), binding);
            return Ok(());
        }
        let definition = Definition::compile(&name, object.spec()?, phase);
        let fault = definition.fault().cloned();
        self.definitions.insert((phase, name), definition);
        fault.map_or(Ok(()), Err)
    }

    fn bound(&self) -> impl Iterator<Item = Bound<'_>> {
        self.bindings.iter().filter_map(|((phase, binding_name), binding)| {
            Some(Bound {
                phase: *phase,
                policy: self.definitions.get(&(*phase, binding.policy_name.clone()))?,
                binding_name,
                binding,
            })
        })
    }

    /// Whether no policy has a binding.
    pub fn is_empty(&self) -> bool {
        self.bound().next().is_none()
    }

    /// Whether a binding names this policy. Without one, it does nothing.
    pub fn is_bound(&self, phase: Phase, name: &str) -> bool {
        self.bound()
            .any(|bound| bound.phase == phase && bound.binding.policy_name == name)
    }

    /// The policy that the binding `name` names, if that is not known and could deny.
    pub fn missing_policy(&self, phase: Phase, name: &str) -> Option<&str> {
        let binding = self.bindings.get(&(phase, name.into()))?;
        let is_known = self.definitions.contains_key(&(phase, binding.policy_name.clone()));
        (!is_known && binding.mode() == Mode::Enforce).then_some(&binding.policy_name)
    }

    /// The kinds of which [`Self::add_param`] should get the objects.
    pub fn param_kinds(&self) -> Vec<ParamKind> {
        let mut kinds: Vec<_> = self
            .bound()
            .filter_map(|bound| bound.policy.param_kind.clone())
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

    /// The bound policies that may match some write of this resource. None matches a policy or a binding.
    fn bound_to<'a>(&'a self, group: &'a str, plural: &'a str) -> impl Iterator<Item = Bound<'a>> {
        let is_it = |own: &PolicyKind| [own.policies.plural, own.bindings.plural].contains(&plural);
        let is_exempt = group == GROUP && POLICY_KINDS.iter().any(is_it);
        self.bound()
            .filter(move |bound| !is_exempt && bound.selections().all(|own| own.may_match(group, plural)))
    }

    pub fn may_match(&self, group: &str, plural: &str) -> bool {
        self.bound_to(group, plural).next().is_some()
    }

    /// The selectors by which policies and bindings pick namespaces.
    pub fn namespace_selectors(&self) -> impl Iterator<Item = &Selector> {
        self.bound()
            .flat_map(Bound::selections)
            .map(|own| &own.namespace_selector)
    }

    /// The id of a policy that may match this resource in `namespace`, and reads that one's labels or annotations.
    pub fn reading_namespace_metadata(&self, group: &str, plural: &str, namespace: &str) -> Option<Arc<str>> {
        let may_select = |bound: &Bound| bound.selections().all(|own| own.may_select_namespace(namespace));
        let mut policies = self
            .bound_to(group, plural)
            .filter(may_select)
            .map(|bound| bound.policy);
        policies
            .find(|policy| policy.reads_namespace_metadata())
            .map(|policy| policy.id.clone())
    }

    fn matching<'a>(&'a self, phase: Phase, attributes: &'a Attributes) -> impl Iterator<Item = Bound<'a>> {
        let resource = &attributes.request.resource;
        let bound = self.bound_to(&resource.group, &resource.resource);
        bound.filter(move |bound| bound.phase == phase && bound.selections().all(|own| own.matches(attributes)))
    }

    /// Runs the mutating policies. The second time, only those run that ask to be reinvoked.
    pub fn mutate(&self, request: &Request, setting: &Setting, is_second_time: bool) -> Mutated {
        let attributes = Attributes::new(request, setting);
        let mut mutated = Mutated::default();
        let mut state = None;
        for bound in self.matching(Phase::Mutate, &attributes) {
            let Some(Ok(sent)) = &request.object else { break };
            if is_second_time && !bound.policy.is_reinvoked {
                continue;
            }
            let start = || (Values::of(&attributes), sent.to_value().unwrap_or_default());
            let (values, object) = state.get_or_insert_with(start);
            let before = object.clone();
            let mutate = |params: &Input| bound.policy.mutate(values, params, object, setting);
            self.run(bound, &attributes, mutate, &mut mutated.objections);
            if *object != before {
                mutated.policies.push(bound.policy.id.clone());
            }
        }
        mutated.object = state.map(|(_, object)| object).filter(|_| !mutated.policies.is_empty());
        mutated
    }

    /// What the validating policies have against `request`, whose object has been through the mutating phase.
    pub fn objections(&self, request: &Request, setting: &Setting) -> Vec<Objection> {
        let attributes = Attributes::new(request, setting);
        let mut values = None;
        let mut objections = Vec::new();
        for bound in self.matching(Phase::Validate, &attributes) {
            let values = values.get_or_insert_with(|| Values::of(&attributes));
            let validate = |params: &Input| bound.policy.run(values, params, request);
            self.run(bound, &attributes, validate, &mut objections);
        }
        objections
    }

    /// Calls `evaluate` with each of the binding's params, and adds what comes of it to `objections`.
    fn run(
        &self,
        bound: Bound,
        attributes: &Attributes,
        mut evaluate: impl FnMut(&Input) -> Vec<Outcome>,
        objections: &mut Vec<Objection>,
    ) {
        let Bound { policy, binding, .. } = bound;
        let mut unknown_fields = plugins::unknown_fields(attributes.request);
        unknown_fields.retain(|field| binding.mode() == Mode::Enforce && policy.reads_of_spec(field));
        let outcomes = match (&policy.param_kind, &binding.param_ref) {
            _ if attributes.setting.versions_differ && !policy.constraints.matches_exactly(attributes) => {
                vec![Outcome::Undecided(
                    "the policy reads another version of this kind; write the object in that one".into(),
                )]
            }
            _ if !unknown_fields.is_empty() => {
                let field = unknown_fields[0];
                vec![Outcome::Undecided(format!("the API server fills in spec.{field}"))]
            }
            (Some(kind), Some(reference)) => match self.params.find(kind, reference, &attributes.request.namespace) {
                Ok(params) if params.is_empty() && !attributes.setting.has_cluster => {
                    vec![Outcome::Undecided(format!(
                        "the {} of its paramRef is in no file",
                        kind.kind
                    ))]
                }
                Ok(params) => params.into_iter().flat_map(evaluate).collect(),
                Err(cause) => policy.misconfigured(cause).into_iter().collect(),
            },
            _ => evaluate(&Value::Null.into()),
        };
        for objection in outcomes.into_iter().map(|outcome| bound.objection(outcome)) {
            if !objections.contains(&objection) {
                objections.push(objection);
            }
        }
    }
}

impl<'a> Bound<'a> {
    /// A request must match both.
    fn selections(self) -> impl Iterator<Item = &'a MatchResources> {
        [&self.policy.constraints, &self.binding.match_resources].into_iter()
    }

    fn objection(self, outcome: Outcome) -> Objection {
        let (mode, reason, message) = match outcome {
            Outcome::Failed { reason, message } => (self.binding.mode(), reason, message),
            Outcome::Misconfigured(cause) => {
                let message = format!("the binding {} cannot work: {cause}", self.binding_name);
                (Mode::Enforce, "misconfigured", message)
            }
            // Under a binding that only warns or audits, the verdict is the same either way.
            Outcome::Undecided(cause) => {
                let mode = if self.binding.mode() == Mode::Enforce {
                    Mode::Warn
                } else {
                    Mode::Audit
                };
                (mode, UNDECIDED, format!("undecided: {cause}"))
            }
        };
        Objection {
            policy: self.policy.id.clone(),
            violation: Violation::new(reason, ROOT, clipped(&message, MAX_MESSAGE)),
            mode,
        }
    }
}
