//! The CEL of a rule.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use cel::{Env, ExecutionError, IdedExpr};
use serde_json::{Value, json};

use super::loops::{self, Budget, MAX_TIME, MAX_TURNS, TURN};
use crate::admission::review::Operation;
use crate::k8s::decode::check_weight;
use crate::k8s::object::{Object, ROOT};
use crate::k8s::text::{Quoted, listed};
use crate::policy::Context;
use crate::view::{Namespace, Projection, Undecided};

const VARIABLES: [&str; 4] = ["object", "oldObject", "request", "namespaceObject"];
/// What qualifies the names of the extensions' functions.
const LIBRARIES: [&str; 2] = ["optional", "strings"];
const TYPES: [&str; 10] = [
    "bool",
    "bytes",
    "double",
    "int",
    "list",
    "map",
    "null_type",
    "string",
    "type",
    "uint",
];

pub struct Expression {
    source: String,
    tree: IdedExpr,
    env: Arc<Env>,
    /// Those of [`VARIABLES`] that it uses.
    variables: Vec<&'static str>,
}

impl Expression {
    pub fn compile(source: String) -> Result<Self, String> {
        let mut env = Env::stdlib().with_optional_support(true);
        env.add_extension(cel::extensions::strings)
            .map_err(|error| error.to_string())?;
        let program = env.compile(&source).map_err(|errors| match errors.errors.first() {
            Some(error) => format!("line {}, column {}: {}", error.pos.0, error.pos.1, error.msg),
            None => "it does not parse".into(),
        })?;
        let mut tree = program.expression().clone();
        let names = loops::instrument(&mut tree);
        if let Some(unknown) = names.iter().find(|name| !is_declared(name)) {
            let known = listed(VARIABLES);
            return Err(format!("unknown variable {}; there are {known}", Quoted(unknown)));
        }
        let mut variables = VARIABLES.to_vec();
        variables.retain(|variable| names.iter().any(|name| name == variable));
        Ok(Self {
            source,
            tree,
            env: Arc::new(env),
            variables,
        })
    }

    pub fn reads_namespace(&self) -> bool {
        self.variables.contains(&"namespaceObject")
    }

    /// Whether it is false, and the object has not simply been breaking it all along.
    pub fn is_broken_by(&self, cx: &Context) -> Result<bool, Undecided> {
        if cx.request.operation == Operation::Delete {
            return Ok(!self.holds(cx, None, Some(cx.object))?);
        }
        let outcome = self.holds(cx, Some(cx.object), cx.old);
        let fails = matches!(outcome, Ok(false) | Err(Undecided::Failed(_)));
        if fails
            && self.is_only_about_the_object()
            && let Some(old) = cx.old
            // Two objects that are too heavy to read fail alike, which excuses neither.
            && check_weight(ROOT, old.text()).is_ok()
            && self.holds(cx, Some(old), None) == outcome
        {
            return Ok(false);
        }
        Ok(!outcome?)
    }

    /// An expression about the request or the transition says nothing of the old object alone.
    fn is_only_about_the_object(&self) -> bool {
        !self.variables.contains(&"oldObject") && !self.variables.contains(&"request")
    }

    fn holds(&self, cx: &Context, object: Option<&Object>, old: Option<&Object>) -> Result<bool, Undecided> {
        let mut scope = cel::Context::with_env(self.env.clone());
        for &name in &self.variables {
            let value = match name {
                "object" => to_cel(tree_of(object)?),
                "oldObject" => to_cel(tree_of(old).unwrap_or_default()),
                "request" => to_cel(request_object(cx)),
                _ => to_cel(namespace_object(cx)?),
            };
            scope.add_variable_from_value(name, value);
        }
        let budget = Arc::new(Budget::start());
        let shared = budget.clone();
        scope.add_function(TURN, move || shared.take_turn()).map_err(failed)?;

        let result = scope.resolve(&self.tree);
        // Loops that ran out have stopped early, so whatever came of them means nothing.
        if budget.ran_out() {
            return Err(failed(format!("its loops took over {MAX_TURNS} turns or {MAX_TIME:?}")));
        }
        match result {
            Ok(cel::Value::Bool(holds)) => Ok(holds),
            Ok(_) => Err(failed("its result is no boolean")),
            Err(error) => Err(failed(self.without_values(&error))),
        }
    }

    /// The library's messages quote operands, which may come from a Secret.
    fn without_values(&self, error: &ExecutionError) -> String {
        match error {
            ExecutionError::NoSuchKey(key) if self.source.contains(key.as_str()) => format!("no such key: {key}"),
            ExecutionError::NoSuchKey(_) => "no such key".into(),
            ExecutionError::NoSuchOverload(_)
            | ExecutionError::UndeclaredReference(_)
            | ExecutionError::UnexpectedType { .. }
            | ExecutionError::InvalidArgumentCount { .. } => error.to_string(),
            ExecutionError::FunctionError { function, .. } => format!("{function} refused its arguments"),
            ExecutionError::DivisionByZero(_) | ExecutionError::RemainderByZero(_) => "division by zero".into(),
            ExecutionError::Overflow(..) => "a number overflowed".into(),
            ExecutionError::IndexOutOfBounds(_) => "an index is out of bounds".into(),
            _ => "an operand has the wrong type".into(),
        }
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.source.trim())
    }
}

fn is_declared(name: &str) -> bool {
    VARIABLES.contains(&name) || TYPES.contains(&name) || LIBRARIES.contains(&name)
}

fn failed(cause: impl fmt::Display) -> Undecided {
    Undecided::because(format!("the rule's CEL failed: {cause}"))
}

fn tree_of(object: Option<&Object>) -> Result<Value, Undecided> {
    match object {
        Some(object) => Ok(object.to_value()?),
        None => Ok(Value::Null),
    }
}

fn request_object(cx: &Context) -> Value {
    serde_json::to_value(cx.request).unwrap_or_default()
}

fn namespace_object(cx: &Context) -> Result<Value, Undecided> {
    if cx.namespace.is_empty() || cx.is(Namespace::RESOURCE) {
        return Ok(Value::Null);
    }
    let unlisted = Namespace::unlisted(cx.namespace);
    let Namespace { labels, annotations } = cx.read.get("", cx.namespace)?.unwrap_or(&unlisted);
    Ok(json!({"metadata": {"name": cx.namespace, "labels": labels, "annotations": annotations}}))
}

/// Whole numbers become `int`, as in the API server. Going through serde would make them `uint`.
/// The tree is freed as its copy grows.
fn to_cel(value: Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => flag.into(),
        Value::Number(number) => match number.as_i64() {
            Some(whole) => whole.into(),
            None => number.as_f64().unwrap_or_default().into(),
        },
        Value::String(text) => text.into(),
        Value::Array(items) => items.into_iter().map(to_cel).collect::<Vec<_>>().into(),
        Value::Object(fields) => {
            let mut map = HashMap::with_capacity(fields.len());
            for (key, field) in fields {
                map.insert(key, to_cel(field));
            }
            map.into()
        }
    }
}
