//! The CEL of a rule, with a bound on its work.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use cel::common::ast::{CallExpr, EntryExpr, Expr, operators};
use cel::{Env, ExecutionError, IdedExpr};
use serde_json::{Value, json};

use crate::admission::review::Operation;
use crate::k8s::text::{Quoted, listed};
use crate::policy::Context;
use crate::view::{Namespace, Undecided};

const VARIABLES: [&str; 4] = ["object", "oldObject", "request", "namespaceObject"];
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

/// How many turns all loops of one evaluation may take together, and for how long.
const MAX_TURNS: u32 = 100_000;
const MAX_TIME: Duration = Duration::from_secs(1);
/// The function that counts a turn. No expression can spell its name.
const TURN: &str = "@turn";

pub struct Expression {
    source: String,
    tree: IdedExpr,
    env: Arc<Env>,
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
        let mut free = Vec::new();
        instrument(&mut tree, &mut Vec::new(), &mut free);
        let is_known =
            |name: &str| VARIABLES.contains(&name) || TYPES.contains(&name) || matches!(name, "optional" | "strings");
        if let Some(unknown) = free.iter().find(|name| !is_known(name)) {
            return Err(format!(
                "unknown variable {}; there are {}",
                Quoted(unknown),
                listed(VARIABLES)
            ));
        }
        let variables = VARIABLES
            .into_iter()
            .filter(|variable| free.iter().any(|name| name == variable))
            .collect();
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
    pub fn is_broken_by(&self, cx: &Context, object: &Value, old: Option<&Value>) -> Result<bool, Undecided> {
        if cx.request.operation == Operation::Delete {
            return Ok(!self.holds(cx, &Value::Null, object)?);
        }
        let verdict = self.holds(cx, object, old.unwrap_or(&Value::Null));
        // An expression about the request or the transition says nothing of the old object alone.
        let about_the_object = !self
            .variables
            .iter()
            .any(|variable| matches!(*variable, "oldObject" | "request"));
        let as_before = |old: &Value| about_the_object && self.holds(cx, old, &Value::Null) == verdict;
        match verdict {
            Ok(false) | Err(Undecided::Failed(_)) if old.is_some_and(as_before) => Ok(false),
            verdict => verdict.map(|holds| !holds),
        }
    }

    fn holds(&self, cx: &Context, object: &Value, old: &Value) -> Result<bool, Undecided> {
        let failed = |cause: &dyn fmt::Display| Undecided::because(format!("the rule's CEL failed: {cause}"));
        let mut scope = cel::Context::with_env(self.env.clone());
        for &name in &self.variables {
            let value = match name {
                "object" => to_cel(object),
                "oldObject" => to_cel(old),
                "request" => to_cel(&serde_json::from_str(&json_text(cx.request)).unwrap_or_default()),
                _ => to_cel(&namespace_object(cx)?),
            };
            scope.add_variable_from_value(name, value);
        }
        let (turns, start) = (Arc::new(AtomicU32::new(0)), Instant::now());
        let exhausted = move |turns: u32| turns > MAX_TURNS || start.elapsed() > MAX_TIME;
        let counter = turns.clone();
        let turn = move || !exhausted(counter.fetch_add(1, Ordering::Relaxed));
        scope.add_function(TURN, turn).map_err(|error| failed(&error))?;

        let result = scope.resolve(&self.tree);
        // Loops that ran out have stopped early, so whatever came of them means nothing.
        let taken = turns.load(Ordering::Relaxed);
        if taken > 0 && exhausted(taken) {
            return Err(failed(&format_args!(
                "its loops took over {MAX_TURNS} turns or {MAX_TIME:?}"
            )));
        }
        match result {
            Ok(cel::Value::Bool(holds)) => Ok(holds),
            Ok(_) => Err(failed(&"its result is no boolean")),
            Err(error) => Err(failed(&self.without_values(&error))),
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

fn json_text(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

fn namespace_object(cx: &Context) -> Result<Value, Undecided> {
    if cx.namespace.is_empty() || cx.is(<Namespace as crate::view::Projection>::RESOURCE) {
        return Ok(Value::Null);
    }
    let unlisted = Namespace::unlisted(cx.namespace);
    let Namespace { labels, annotations } = cx.read.get("", cx.namespace)?.unwrap_or(&unlisted);
    Ok(json!({"metadata": {"name": cx.namespace, "labels": labels, "annotations": annotations}}))
}

/// Whole numbers become `int`, as in the API server. Going through serde would make them `uint`.
fn to_cel(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number
            .as_i64()
            .map_or_else(|| number.as_f64().unwrap_or_default().into(), Into::into),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(to_cel).collect::<Vec<_>>().into(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, field)| (key.clone(), to_cel(field)))
            .collect::<std::collections::HashMap<_, _>>()
            .into(),
    }
}

/// Makes every loop below `node` count its turns, and collects the names that no loop binds.
fn instrument(node: &mut IdedExpr, bound: &mut Vec<String>, free: &mut Vec<String>) {
    let children: Vec<&mut IdedExpr> = match &mut node.expr {
        Expr::Ident(name) if !bound.contains(name) => return free.push(name.clone()),
        Expr::Call(call) => call.target.as_deref_mut().into_iter().chain(&mut call.args).collect(),
        Expr::Select(select) => vec![&mut select.operand],
        Expr::List(list) => list.elements.iter_mut().collect(),
        Expr::Map(map) => (map.entries.iter_mut())
            .flat_map(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => vec![&mut entry.key, &mut entry.value],
                EntryExpr::StructField(field) => vec![&mut field.value],
            })
            .collect(),
        Expr::Comprehension(fold) => {
            let outer = bound.len();
            instrument(&mut fold.iter_range, bound, free);
            instrument(&mut fold.accu_init, bound, free);
            bound.extend(
                [fold.iter_var.clone(), fold.accu_var.clone()]
                    .into_iter()
                    .chain(fold.iter_var2.clone()),
            );
            instrument(&mut fold.loop_step, bound, free);
            instrument(&mut fold.result, bound, free);
            bound.truncate(outer);
            let condition = std::mem::take(&mut fold.loop_cond);
            fold.loop_cond = call(operators::LOGICAL_AND, vec![call(TURN, Vec::new()), condition]);
            return;
        }
        _ => return,
    };
    children.into_iter().for_each(|child| instrument(child, bound, free));
}

fn call(function: &str, args: Vec<IdedExpr>) -> IdedExpr {
    IdedExpr {
        id: 0,
        expr: Expr::Call(CallExpr {
            func_name: function.into(),
            target: None,
            args,
        }),
    }
}
