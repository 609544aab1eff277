//! The CEL that users write in the config: one environment, and a bound on its work.

mod loops;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use cel::{Env, ExecutionError, IdedExpr};
use serde_json::Value;

use self::loops::{Budget, MAX_TIME, MAX_TURNS, TURN};
use crate::k8s::text::{Quoted, listed};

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

pub(super) struct Program {
    source: String,
    tree: IdedExpr,
    env: Arc<Env>,
    variables: Vec<&'static str>,
}

/// Why a program has no result. It quotes no value, which may come from a Secret.
pub(super) struct Failure {
    pub cause: String,
    pub is_absent_field: bool,
}

impl Failure {
    fn new(cause: impl ToString) -> Self {
        Self {
            cause: cause.to_string(),
            is_absent_field: false,
        }
    }
}

impl Program {
    /// `declared` are the variables that it may use.
    pub fn compile(source: String, declared: &[&'static str]) -> Result<Self, String> {
        let mut env = Env::stdlib().with_optional_support(true);
        env.add_extension(cel::extensions::strings)
            .map_err(|error| error.to_string())?;
        let program = env.compile(&source).map_err(|errors| match errors.errors.first() {
            Some(error) => format!("line {}, column {}: {}", error.pos.0, error.pos.1, error.msg),
            None => "it does not parse".into(),
        })?;
        let mut tree = program.expression().clone();
        let names = loops::instrument(&mut tree);
        let is_known = |name: &str| declared.contains(&name) || TYPES.contains(&name) || LIBRARIES.contains(&name);
        if let Some(unknown) = names.iter().find(|name| !is_known(name)) {
            let verb = if declared.len() == 1 { "is" } else { "are" };
            return Err(format!(
                "unknown variable {}; there {verb} {}",
                Quoted(unknown),
                listed(declared)
            ));
        }
        let mut variables = declared.to_vec();
        variables.retain(|variable| names.iter().any(|name| name == variable));
        Ok(Self {
            source,
            tree,
            env: Arc::new(env),
            variables,
        })
    }

    /// Those of the declared variables that it uses.
    pub fn variables(&self) -> &[&'static str] {
        &self.variables
    }

    pub fn run(&self, values: Vec<(&str, cel::Value)>) -> Result<cel::Value, Failure> {
        let mut scope = cel::Context::with_env(self.env.clone());
        for (name, value) in values {
            scope.add_variable_from_value(name, value);
        }
        let budget = Arc::new(Budget::start());
        let shared = budget.clone();
        scope
            .add_function(TURN, move || shared.take_turn())
            .map_err(Failure::new)?;

        let result = scope.resolve(&self.tree);
        // Loops that ran out have stopped early, so whatever came of them means nothing.
        if budget.ran_out() {
            return Err(Failure::new(format!(
                "its loops took over {MAX_TURNS} turns or {MAX_TIME:?}"
            )));
        }
        result.map_err(|error| Failure {
            cause: self.without_values(&error),
            is_absent_field: matches!(error, ExecutionError::NoSuchKey(_)),
        })
    }

    /// The library's messages quote operands.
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

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.source.trim())
    }
}

/// Whole numbers become `int`, as in the API server. Going through serde would make them `uint`.
/// The tree is freed as its copy grows.
pub(super) fn to_cel(value: Value) -> cel::Value {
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
