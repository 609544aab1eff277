//! The CEL of a rule.

use admitd_core::admission::review::Operation;
use admitd_core::k8s::object::Object;
use admitd_core::store::{Namespace, Projection, Undecided};
use serde_json::Value;

use super::piece::Piece;
use super::{RuleSpec, VariablesSpec};
use crate::cel::{Failure, Input, Program, Reads, Sample, Scope, Variables};
use crate::policy::Context;
use crate::policy::inputs::{self, NAMESPACE_OBJECT, OBJECT, OLD_OBJECT, REQUEST};
use crate::settings::ConfigError;

const POD_SPEC: &str = "podSpec";
const POD_METADATA: &str = "podMetadata";
/// The last two are only for Pod templates.
const INPUTS: [&str; 6] = [OBJECT, OLD_OBJECT, REQUEST, NAMESPACE_OBJECT, POD_SPEC, POD_METADATA];

struct Expression {
    program: Program,
    /// Those that it reads, through variables too.
    inputs: Vec<&'static str>,
    reads: Reads,
}

impl Expression {
    /// One about the request or the transition says nothing of the old object alone.
    fn is_only_about_the_object(&self) -> bool {
        !self.inputs.contains(&OLD_OBJECT) && !self.inputs.contains(&REQUEST)
    }
}

pub(super) struct Expressions {
    variables: Variables,
    when: Option<Expression>,
    cel: Option<Expression>,
    message: Option<Expression>,
}

impl Expressions {
    pub fn compile(spec: &RuleSpec) -> Result<Self, ConfigError> {
        let inputs = if spec.r#match.pod_templates {
            &INPUTS[..]
        } else {
            &INPUTS[..4]
        };
        let definitions = match &spec.variables {
            None => Vec::new(),
            Some(VariablesSpec::Map(by_name)) => by_name.clone().into_iter().collect(),
            Some(VariablesSpec::List(list)) => list
                .iter()
                .map(|one| (one.name.clone(), one.expression.clone()))
                .collect(),
        };
        let variables = Variables::compile(definitions, inputs).map_err(|error| error.below("variables"))?;
        let compile = |key: &str, source: &Option<String>| {
            let Some(source) = source else { return Ok(None) };
            let program =
                Program::compile(source, inputs, &variables.names).map_err(|cause| ConfigError::new(key, cause))?;
            Ok(Some(Expression {
                inputs: inputs
                    .iter()
                    .copied()
                    .filter(|input| program.reads(input, &variables))
                    .collect(),
                reads: Reads::of(&program, &variables, key != "when"),
                program,
            }))
        };
        Ok(Self {
            when: compile("when", &spec.when)?,
            cel: compile("cel", &spec.cel)?,
            message: compile("messageExpression", &spec.message_expression)?,
            variables,
        })
    }

    pub fn validates(&self) -> bool {
        self.cel.is_some()
    }

    fn deciding(&self) -> impl Iterator<Item = &Expression> {
        self.when.iter().chain(&self.cel)
    }

    pub fn read_namespace(&self) -> bool {
        let mut all = self.deciding().chain(&self.message);
        all.any(|expression| expression.inputs.contains(&NAMESPACE_OBJECT))
    }

    pub fn read_namespace_metadata(&self) -> bool {
        self.deciding()
            .any(|expression| inputs::reads_namespace_metadata(&expression.reads))
    }

    pub fn read_object(&self) -> bool {
        let mut inputs = self.deciding().flat_map(|expression| &expression.inputs);
        inputs.any(|input| [OBJECT, POD_SPEC, POD_METADATA].contains(input))
    }

    pub fn reads_replicas(&self) -> bool {
        self.deciding()
            .any(|expression| expression.reads.touches(&[OBJECT, "spec", "replicas"]))
    }

    /// Whether they read nothing of the new and the old object but `fields`.
    pub fn stay_within(&self, fields: &[&[&str]]) -> bool {
        [OBJECT, OLD_OBJECT].into_iter().all(|input| {
            let paths: Vec<Vec<&str>> = fields.iter().map(|field| [&[input], *field].concat()).collect();
            let paths: Vec<&[&str]> = paths.iter().map(Vec::as_slice).collect();
            let mut all = self.deciding().chain(&self.message);
            all.all(|expression| expression.reads.stays_within(input, &paths))
        })
    }

    /// Whether `when` holds. An absent field makes it false, but no other failure is a way around the rule.
    pub fn apply_to(&self, cx: &Context, piece: &Piece) -> Result<bool, Undecided> {
        let Some(when) = &self.when else { return Ok(true) };
        match self.holds(when, cx, piece)? {
            Err(failure) if failure.is_absent_field => Ok(false),
            outcome => outcome.map_err(|failure| failed(&failure)),
        }
    }

    /// Whether the rule was about the stored object too. Only then can that excuse an update.
    pub fn applied_to(&self, cx: &Context, old: &Piece) -> bool {
        self.when.as_ref().is_none_or(Expression::is_only_about_the_object) && self.apply_to(cx, old) == Ok(true)
    }

    /// `cel`, if it is false and `piece` has not simply been breaking it all along.
    pub fn broken_by(&self, cx: &Context, piece: &Piece, old: Option<&Piece>) -> Result<Option<&Program>, Undecided> {
        let Some(cel) = &self.cel else { return Ok(None) };
        let outcome = self.holds(cel, cx, piece)?;
        if outcome == Ok(true) {
            return Ok(None);
        }
        if let Some(old) = old.filter(|_| cel.is_only_about_the_object())
            && self.is_no_worse(cx, piece, old)?
            && self.holds(cel, cx, old).is_ok_and(|before| before == outcome)
        {
            return Ok(None);
        }
        outcome.map(|_| Some(&cel.program)).map_err(|failure| failed(&failure))
    }

    fn is_no_worse(&self, cx: &Context, piece: &Piece, old: &Piece) -> Result<bool, Undecided> {
        for expression in self.deciding() {
            let Ok(before) = sample(expression, cx, old) else {
                return Ok(false);
            };
            if !expression.reads.is_no_worse(&before, &sample(expression, cx, piece)?) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn message(&self, cx: &Context, piece: &Piece) -> Option<String> {
        let expression = self.message.as_ref().filter(|_| !inputs::is_secret(cx.request))?;
        self.in_scope(expression, cx, piece, |scope| scope.message(&expression.program))
            .ok()?
    }

    fn holds(&self, expression: &Expression, cx: &Context, piece: &Piece) -> Result<Result<bool, Failure>, Undecided> {
        self.in_scope(expression, cx, piece, |scope| scope.holds(&expression.program))
    }

    fn in_scope<T>(
        &self,
        expression: &Expression,
        cx: &Context,
        piece: &Piece,
        run: impl FnOnce(Scope) -> T,
    ) -> Result<T, Undecided> {
        let mut values = Vec::new();
        for name in &expression.inputs {
            values.push(Input::from(input(name, cx, piece)?));
        }
        let inputs = expression.inputs.iter().copied().zip(&values);
        Ok(run(Scope::new(inputs.collect(), &self.variables).allow_sleep()))
    }
}

fn failed(failure: &Failure) -> Undecided {
    Undecided::because(format!("the rule's CEL failed: {}", failure.cause))
}

/// Holds one tree at a time.
fn sample(expression: &Expression, cx: &Context, piece: &Piece) -> Result<Sample, Undecided> {
    let mut sample = Sample::default();
    for name in expression.inputs.iter().filter(|name| **name != NAMESPACE_OBJECT) {
        expression.reads.sample(name, &input(name, cx, piece)?, &mut sample);
    }
    Ok(sample)
}

fn input(name: &str, cx: &Context, piece: &Piece) -> Result<Value, Undecided> {
    let is_deletion = cx.request.operation == Operation::Delete;
    let old = if is_deletion { Some(cx.object) } else { cx.old };
    Ok(match name {
        OBJECT if is_deletion => Value::Null,
        OBJECT => piece.object.to_value()?,
        OLD_OBJECT => old.map(Object::to_value).and_then(Result::ok).unwrap_or_default(),
        REQUEST => inputs::request(cx.request),
        POD_SPEC => piece.field("spec")?,
        POD_METADATA => piece.field("metadata")?,
        _ if cx.namespace.is_empty() || cx.is(Namespace::RESOURCE) => Value::Null,
        _ => inputs::namespace_object(cx.namespace, cx.read.get("", cx.namespace)?),
    })
}
