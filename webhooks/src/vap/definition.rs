//! One ValidatingAdmissionPolicy, compiled.

use std::sync::Arc;

use admitd_core::admission::review::Request;
use admitd_core::k8s::object::DecodeError;
use serde::Deserialize;

use super::Values;
use super::matching::MatchResources;
use super::params::ParamKind;
use crate::cel::{AUTHORIZER, Failure, Input, Program, Scope, Variables};
use crate::policy::inputs::{NAMESPACE_OBJECT, OBJECT, OLD_OBJECT, REQUEST, is_secret};
use crate::policy::rules::NamedExpression;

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

/// What a policy has against a request.
pub(super) enum Outcome {
    /// The binding's actions say what follows.
    Failed { reason: &'static str, message: String },
    /// This denies, whatever the actions.
    Misconfigured(String),
    /// Only the API server could tell.
    Undecided(String),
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
}

impl Programs {
    fn compile(spec: &Spec) -> Result<Self, DecodeError> {
        if spec.validations.is_empty() && spec.audit_annotations.is_empty() {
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
        Ok(Self {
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
    ignores_errors: bool,
    programs: Result<Programs, DecodeError>,
}

impl Definition {
    pub fn compile(name: &str, spec: Spec) -> Self {
        Self {
            id: format!("vap/{name}").into(),
            programs: Programs::compile(&spec),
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
        if failure.needs_authorizer {
            return Some(Outcome::Undecided(failure.cause));
        }
        (!self.ignores_errors).then(|| Outcome::Failed {
            reason: Reason::Invalid.as_str(),
            message: format!("expression '{program}' resulted in error: {}", failure.cause),
        })
    }

    pub fn run(&self, values: &Values, params: &Input, request: &Request) -> Vec<Outcome> {
        let programs = match &self.programs {
            Ok(programs) => programs,
            Err(fault) => return vec![Outcome::Undecided(format!("admitd cannot compile {fault}"))],
        };
        let shared = values.by_name.iter().map(|(name, value)| (*name, value));
        let inputs: Vec<_> = [(PARAMS, params)].into_iter().chain(shared).collect();
        let mut errors = Vec::new();
        for condition in &programs.conditions {
            // The first of a name counts, and the API server gives conditions no namespace.
            let inputs = [&[(NAMESPACE_OBJECT, &values.null)], &inputs[..]].concat();
            match Scope::new(inputs, &programs.variables).holds(condition) {
                Ok(true) => {}
                Ok(false) => return Vec::new(),
                Err(failure) => errors.push((condition, failure)),
            }
        }
        let asks_authorizer = errors.iter().position(|(_, failure)| failure.needs_authorizer);
        let unknown = asks_authorizer.map(|index| errors[index].1.cause.clone());
        let outcomes = match errors.into_iter().find(|(_, failure)| !failure.needs_authorizer) {
            Some((condition, failure)) => self.error(condition, failure).into_iter().collect(),
            None => self.validate(programs, &Scope::new(inputs, &programs.variables), request),
        };
        // Whether the policy applies matters only if it has something to say.
        match unknown {
            Some(cause) if !outcomes.is_empty() => vec![Outcome::Undecided(format!("in matchConditions, {cause}"))],
            _ => outcomes,
        }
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
