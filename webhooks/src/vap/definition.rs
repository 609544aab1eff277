//! One ValidatingAdmissionPolicy or MutatingAdmissionPolicy, compiled.

use std::sync::Arc;

use admitd_core::admission::hook::Phase;
use admitd_core::admission::review::Request;
use admitd_core::k8s::object::DecodeError;
use serde::Deserialize;
use serde_json::Value;

use super::Setting;
use super::matching::MatchResources;
use super::mutation::{Mutation, MutationSpec};
use super::outcome::Outcome;
use super::params::ParamKind;
use super::values::Values;
use crate::cel::{AUTHORIZER, Failure, Input, Program, Reads, Scope, Variables};
use crate::policy::inputs::{NAMESPACE_OBJECT, OBJECT, OLD_OBJECT, REQUEST, is_secret, reads_namespace_metadata};
use crate::policy::rules::NamedExpression;

/// The API server's limits on the cost of a policy's expressions together, and of its conditions.
const COST_LIMIT: u64 = 10_000_000;
const CONDITIONS_COST_LIMIT: u64 = 2_500_000;

const PARAMS: &str = "params";
const INPUTS: [&str; 6] = [OBJECT, OLD_OBJECT, REQUEST, PARAMS, NAMESPACE_OBJECT, AUTHORIZER];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    param_kind: Option<ParamKind>,
    match_constraints: MatchResources,
    match_conditions: Vec<NamedExpression>,
    variables: Vec<NamedExpression>,
    validations: Vec<ValidationSpec>,
    audit_annotations: Vec<AuditAnnotation>,
    mutations: Vec<MutationSpec>,
    reinvocation_policy: String,
    failure_policy: FailurePolicy,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ValidationSpec {
    expression: String,
    message: String,
    message_expression: String,
    reason: Reason,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AuditAnnotation {
    value_expression: String,
}

#[derive(Default, PartialEq, Deserialize)]
enum FailurePolicy {
    #[default]
    Fail,
    Ignore,
}

#[derive(Clone, Copy, Default, Deserialize)]
enum Reason {
    #[default]
    Invalid,
    Forbidden,
    Unauthorized,
    RequestEntityTooLarge,
}

impl Reason {
    fn as_str(self) -> &'static str {
        match self {
            Self::Invalid => "Invalid",
            Self::Forbidden => "Forbidden",
            Self::Unauthorized => "Unauthorized",
            Self::RequestEntityTooLarge => "RequestEntityTooLarge",
        }
    }
}

struct Validation {
    program: Program,
    message_program: Option<Program>,
    message: String,
    reason: Reason,
}

struct Programs {
    conditions: Vec<Program>,
    variables: Variables,
    validations: Vec<Validation>,
    annotations: Vec<Program>,
    mutations: Vec<Mutation>,
}

impl Programs {
    fn compile(spec: &Spec, phase: Phase) -> Result<Self, DecodeError> {
        if phase == Phase::Mutate && spec.mutations.is_empty() {
            return Err(DecodeError::at("spec.mutations", "give at least one"));
        }
        if phase == Phase::Validate && spec.validations.is_empty() && spec.audit_annotations.is_empty() {
            return Err(DecodeError::at(
                "spec.validations",
                "give at least one, or auditAnnotations",
            ));
        }
        let definitions = spec
            .variables
            .iter()
            .map(|one| (one.name.clone(), one.expression.clone()));
        let variables = Variables::compile(definitions.collect(), &INPUTS);
        let variables = variables.map_err(|error| DecodeError::at("spec.variables", error.to_string()))?;
        let compile = |path: String, source: &str, names: &[String]| {
            Program::compile(source, &INPUTS, names).map_err(|cause| DecodeError::at(&format!("spec.{path}"), cause))
        };
        let mut conditions = Vec::new();
        for (index, condition) in spec.match_conditions.iter().enumerate() {
            conditions.push(compile(
                format!("matchConditions[{index}].expression"),
                &condition.expression,
                &[],
            )?);
        }
        let mut validations = Vec::new();
        for (index, own) in spec.validations.iter().enumerate() {
            let compile =
                |field: &str, source: &str| compile(format!("validations[{index}].{field}"), source, &variables.names);
            let message_source = Some(own.message_expression.trim()).filter(|source| !source.is_empty());
            validations.push(Validation {
                program: compile("expression", &own.expression)?,
                message_program: message_source
                    .map(|source| compile("messageExpression", source))
                    .transpose()?,
                message: own.message.trim().into(),
                reason: own.reason,
            });
        }
        let mut annotations = Vec::new();
        for (index, annotation) in spec.audit_annotations.iter().enumerate() {
            let path = format!("auditAnnotations[{index}].valueExpression");
            annotations.push(compile(path, &annotation.value_expression, &variables.names)?);
        }
        let mut mutations = Vec::new();
        for (index, own) in spec.mutations.iter().enumerate() {
            let path = format!("mutations[{index}]");
            mutations.push(own.compile(|field, source| compile(format!("{path}.{field}"), source, &variables.names))?);
        }
        Ok(Self {
            mutations,
            conditions,
            variables,
            validations,
            annotations,
        })
    }
}

pub(super) struct Definition {
    pub id: Arc<str>,
    pub constraints: MatchResources,
    pub param_kind: Option<ParamKind>,
    /// Whether it mutates a second time, if something has changed the object since.
    pub is_reinvoked: bool,
    ignores_errors: bool,
    programs: Result<Programs, DecodeError>,
}

impl Definition {
    pub fn compile(name: &str, spec: Spec, phase: Phase) -> Self {
        let prefix = if phase == Phase::Mutate { "map" } else { "vap" };
        Self {
            id: format!("{prefix}/{name}").into(),
            programs: Programs::compile(&spec, phase),
            is_reinvoked: spec.reinvocation_policy == "IfNeeded",
            ignores_errors: spec.failure_policy == FailurePolicy::Ignore,
            constraints: spec.match_constraints,
            param_kind: spec.param_kind,
        }
    }

    pub fn fault(&self) -> Option<&DecodeError> {
        self.programs.as_ref().err()
    }

    pub fn misconfigured(&self, cause: String) -> Option<Outcome> {
        (!self.ignores_errors).then_some(Outcome::Misconfigured(cause))
    }

    fn error(&self, program: &Program, failure: Failure) -> Option<Outcome> {
        // If the API server got a result after all, that might deny.
        if failure.needs_authorizer || (failure.is_too_costly && self.ignores_errors) {
            return Some(Outcome::Undecided(failure.cause));
        }
        (!self.ignores_errors).then(|| Outcome::Failed {
            reason: Reason::Invalid.as_str(),
            message: format!("expression '{program}' resulted in error: {}", failure.cause),
        })
    }

    /// Whether it reads the labels or the annotations of the namespace.
    pub fn reads_namespace_metadata(&self) -> bool {
        self.decides_by(reads_namespace_metadata)
    }

    pub fn reads_of_spec(&self, field: &str) -> bool {
        self.decides_by(|reads| reads.touches(&["object", "spec", field]))
    }

    fn decides_by(&self, is_read: impl Fn(&Reads) -> bool) -> bool {
        self.programs.as_ref().is_ok_and(|programs| {
            let validations = programs.validations.iter().map(|validation| &validation.program);
            let mut deciding = validations.chain(programs.mutations.iter().map(|mutation| &mutation.program));
            deciding.any(|program| is_read(&Reads::of(program, &programs.variables, true)))
        })
    }

    /// The programs, if the policy's conditions hold for the request. Otherwise what comes of that.
    fn if_conditions_hold(
        &self,
        values: &Values,
        params: &Input,
    ) -> Result<(&Programs, Option<Outcome>), Vec<Outcome>> {
        let programs = self.programs.as_ref();
        let programs = programs.map_err(|fault| vec![Outcome::Undecided(format!("admitd cannot compile {fault}"))])?;
        // The first of a name counts, and the API server gives conditions no namespace.
        let inputs = values.after([(NAMESPACE_OBJECT, &values.null), (PARAMS, params)]);
        let scope = Scope::new(inputs, &programs.variables).with_cost_limit(CONDITIONS_COST_LIMIT);
        let mut errors = Vec::new();
        for condition in &programs.conditions {
            match scope.holds(condition) {
                Ok(true) => {}
                Ok(false) => return Err(Vec::new()),
                Err(failure) => errors.push((condition, failure)),
            }
        }
        errors.sort_by_key(|(_, failure)| failure.needs_authorizer);
        match errors.into_iter().next() {
            None => Ok((programs, None)),
            Some((_, failure)) if failure.needs_authorizer => Ok((
                programs,
                Some(Outcome::Undecided(format!("in matchConditions, {}", failure.cause))),
            )),
            Some((condition, failure)) => Err(self.error(condition, failure).into_iter().collect()),
        }
    }

    /// What the policy has against a request.
    pub fn run(&self, values: &Values, params: &Input, request: &Request) -> Vec<Outcome> {
        let (programs, doubt) = match self.if_conditions_hold(values, params) {
            Ok(applying) => applying,
            Err(outcomes) => return outcomes,
        };
        let scope = Scope::new(values.after([(PARAMS, params)]), &programs.variables).with_cost_limit(COST_LIMIT);
        let outcomes = self.validate(programs, &scope, request);
        // Whether the policy applies matters only if it has something to say.
        match doubt {
            Some(doubt) if !outcomes.is_empty() => vec![doubt],
            _ => outcomes,
        }
    }

    /// Applies the policy's mutations to `object`. Returns what went wrong.
    pub fn mutate(&self, values: &mut Values, params: &Input, object: &mut Value, setting: &Setting) -> Vec<Outcome> {
        let (programs, doubt) = match self.if_conditions_hold(values, params) {
            Ok(applying) => applying,
            Err(outcomes) => return outcomes,
        };
        let mut outcomes = Vec::new();
        for mutation in &programs.mutations {
            let scope = Scope::new(values.after([(PARAMS, params)]), &programs.variables);
            let mut changed = match scope
                .value(&mutation.program)
                .map(|result| mutation.apply(&result, object, setting))
            {
                Ok(Ok(changed)) => changed,
                Ok(Err(Outcome::Misconfigured(cause))) => {
                    outcomes.extend(self.misconfigured(cause));
                    continue;
                }
                Ok(Err(outcome)) => return vec![outcome],
                Err(failure) => {
                    outcomes.extend(self.error(&mutation.program, failure));
                    continue;
                }
            };
            (setting.apply_defaults)(&mut changed);
            if changed != *object {
                if let Some(doubt) = doubt {
                    return vec![doubt];
                }
                values.set_object(changed.clone());
                *object = changed;
            }
        }
        outcomes
    }

    fn validate(&self, programs: &Programs, scope: &Scope, request: &Request) -> Vec<Outcome> {
        let mut outcomes = Vec::new();
        for validation in &programs.validations {
            match scope.holds(&validation.program) {
                Ok(true) => {}
                Ok(false) => outcomes.push(validation.failure(scope, request)),
                Err(failure) => outcomes.extend(self.error(&validation.program, failure)),
            }
        }
        for annotation in &programs.annotations {
            match scope.value(annotation) {
                Ok(cel::Value::String(_) | cel::Value::Null) => {}
                Err(failure) if failure.needs_authorizer => {}
                Ok(_) => outcomes.extend(self.misconfigured("an audit annotation is no string".into())),
                Err(failure) => {
                    outcomes.extend(self.misconfigured(format!("an audit annotation failed: {}", failure.cause)))
                }
            }
        }
        outcomes
    }
}

impl Validation {
    fn failure(&self, scope: &Scope, request: &Request) -> Outcome {
        let program = self.message_program.as_ref().filter(|_| !is_secret(request));
        let message = program.and_then(|program| scope.message(program));
        let message = message.or_else(|| Some(self.message.clone()).filter(|message| !message.is_empty()));
        Outcome::Failed {
            reason: self.reason.as_str(),
            message: message.unwrap_or_else(|| format!("failed expression: {}", self.program)),
        }
    }
}
