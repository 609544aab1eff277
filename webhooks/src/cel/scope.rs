//! Running expressions over one set of inputs, within a budget.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use cel::common::ast::Expr;
use cel::common::ast::operators::{CONDITIONAL, IN};
use cel::common::types::{CelBool, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelString};
use cel::common::value::{CowVal, Val};
use cel::context::VariableResolver;
use cel::{Context, ExecutionError, IdedExpr};
use serde_json::Value;

use super::budget::{Budget, MAX_TIME, MAX_TURNS};
use super::library::ENV;
use super::rewrite::TURN;
use super::{AUTHORIZER, Program, Variables, cost};

/// In bytes, as in the API server.
const MAX_MESSAGE: usize = 5 << 10;

/// A value that expressions read.
pub(crate) struct Input(Box<dyn Val>);

impl From<Value> for Input {
    /// Whole numbers become `int`, as in the API server. The tree is freed as its copy grows.
    fn from(value: Value) -> Self {
        let convert = |value| Self::from(value).0;
        Self(match value {
            Value::Null => Box::new(CelNull),
            Value::Bool(flag) => Box::new(CelBool::from(flag)),
            Value::Number(number) => match number.as_i64() {
                Some(whole) => Box::new(CelInt::from(whole)),
                None => Box::new(CelDouble::from(number.as_f64().unwrap_or_default())),
            },
            Value::String(text) => Box::new(CelString::from(text)),
            Value::Array(items) => Box::new(CelList::from(items.into_iter().map(convert).collect::<Vec<_>>())),
            Value::Object(fields) => {
                let entry = |(key, field)| (CelMapKey::String(CelString::from(key)), convert(field));
                Box::new(CelMap::from(fields.into_iter().map(entry).collect::<HashMap<_, _>>()))
            }
        })
    }
}

/// Why an expression has no result. It quotes no value, which may come from a Secret.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Failure {
    pub cause: String,
    pub is_absent_field: bool,
    /// Then it might well have a result in a cluster.
    pub needs_authorizer: bool,
    /// Then the API server, whose count may be a little lower, might still get a result.
    pub is_too_costly: bool,
}

impl Failure {
    fn new(cause: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            is_absent_field: false,
            needs_authorizer: false,
            is_too_costly: false,
        }
    }

    /// The library's messages quote operands.
    fn of(error: &ExecutionError, source: &str) -> Self {
        let cause = match error {
            ExecutionError::NoSuchKey(key) if source.contains(key.as_str()) => format!("no such key: {key}"),
            ExecutionError::NoSuchKey(_) => "no such key".into(),
            ExecutionError::NoSuchOverload(_)
            | ExecutionError::UndeclaredReference(_)
            | ExecutionError::UnexpectedType { .. }
            | ExecutionError::InvalidArgumentCount { .. } => error.to_string(),
            ExecutionError::FunctionError { function, .. } => {
                format!("{} refused its arguments", function.trim_start_matches('@'))
            }
            ExecutionError::DivisionByZero(_) | ExecutionError::RemainderByZero(_) => "division by zero".into(),
            ExecutionError::Overflow(..) => "a number overflowed".into(),
            ExecutionError::IndexOutOfBounds(_) => "an index is out of bounds".into(),
            _ => "an operand has the wrong type".into(),
        };
        Self {
            is_absent_field: matches!(error, ExecutionError::NoSuchKey(_)),
            ..Self::new(cause)
        }
    }
}

/// Inputs, and the variables that have been worked out from them.
pub(crate) struct Scope<'a> {
    inputs: Vec<(&'a str, &'a Input)>,
    variables: &'a Variables,
    values: Vec<OnceLock<Result<Held<'a>, Failure>>>,
    may_sleep: bool,
    /// The cost that its expressions may still have together.
    cost_left: AtomicU64,
}

/// The value of a variable.
enum Held<'a> {
    PartOfInput(&'a (dyn Val + 'static)),
    Own(Box<dyn Val>),
}

impl<'a> Scope<'a> {
    pub fn new(inputs: Vec<(&'a str, &'a Input)>, variables: &'a Variables) -> Self {
        Self {
            inputs,
            variables,
            values: variables.programs.iter().map(|_| OnceLock::new()).collect(),
            may_sleep: false,
            cost_left: u64::MAX.into(),
        }
    }

    /// Limits the cost of all its expressions together, as the API server does.
    pub fn with_cost_limit(mut self, limit: u64) -> Self {
        self.cost_left = limit.into();
        self
    }

    /// Lets slow expressions sleep between slices. The caller must hold no lock, and be on no I/O thread.
    pub fn allow_sleep(mut self) -> Self {
        self.may_sleep = true;
        self
    }

    pub fn value(&self, program: &Program) -> Result<cel::Value, Failure> {
        let Some(tree) = &program.counting_tree else {
            return self.evaluate(&program.tree, &program.source);
        };
        let (result, cost) = cost::counting(|| self.evaluate(tree, &program.source));
        let left = self.cost_left.load(Ordering::Relaxed);
        self.cost_left.store(left.saturating_sub(cost), Ordering::Relaxed);
        if cost > left.min(cost::LIMIT) {
            return Err(Failure {
                is_too_costly: true,
                ..Failure::new("it exceeds the API server's cost limit")
            });
        }
        result
    }

    fn evaluate(&self, tree: &IdedExpr, source: &str) -> Result<cel::Value, Failure> {
        let run = Run {
            scope: self,
            budget: Mutex::new(Budget::new(self.may_sleep)),
            asks_authorizer: AtomicBool::new(false),
            failed_variable: OnceLock::new(),
        };
        let mut context = Context::with_env(ENV.clone());
        context.set_variable_resolver(&run);
        let result = context.resolve(tree);
        // Loops that ran out have stopped early, so whatever came of them means nothing.
        if run.budget().has_run_out() {
            return Err(Failure::new(format!(
                "its loops took over {MAX_TURNS} turns or {MAX_TIME:?}"
            )));
        }
        result.map_err(|error| match (&error, run.failed_variable.get()) {
            _ if run.asks_authorizer.load(Ordering::Relaxed) => Failure {
                needs_authorizer: true,
                ..Failure::new("it asks the authorizer, which only the API server can")
            },
            (ExecutionError::UndeclaredReference(_), Some(failure)) => failure.clone(),
            _ => Failure::of(&error, source),
        })
    }

    pub fn holds(&self, program: &Program) -> Result<bool, Failure> {
        match self.value(program)? {
            cel::Value::Bool(holds) => Ok(holds),
            _ => Err(Failure::new("its result is no boolean")),
        }
    }

    /// The result of a `messageExpression`, if the API server would show it.
    pub fn message(&self, program: &Program) -> Option<String> {
        let Ok(cel::Value::String(text)) = self.value(program) else {
            return None;
        };
        let text = text.trim();
        (!text.is_empty() && text.len() <= MAX_MESSAGE && !text.contains('\n')).then(|| text.into())
    }

    fn variable(&self, index: usize) -> &Result<Held<'a>, Failure> {
        self.values[index].get_or_init(|| {
            let program = &self.variables.programs[index];
            if let Some(part) = self.part_of_input(&program.tree) {
                return Ok(Held::PartOfInput(part));
            }
            let value = self.value(program)?.try_into();
            value
                .map(Held::Own)
                .map_err(|error| Failure::of(&error, &program.source))
        })
    }

    /// Most variables only pick a part of the object, and copying that would be most of a policy's cost.
    fn part_of_input(&self, tree: &IdedExpr) -> Option<&'a (dyn Val + 'static)> {
        match &tree.expr {
            Expr::Ident(name) => self.input(name),
            Expr::Select(select) if !select.test => {
                let fields: &CelMap = self.part_of_input(&select.operand)?.downcast_ref()?;
                let field = fields.inner().get(&CelMapKey::String(select.field.clone().into()))?;
                Some(&**field)
            }
            Expr::Call(call) if call.func_name == CONDITIONAL && !may_be_costly(&call.args[0]) => {
                match (self.evaluate(&call.args[0], ""), &call.args[1..]) {
                    (Ok(cel::Value::Bool(true)), [chosen, _]) | (Ok(cel::Value::Bool(false)), [_, chosen]) => {
                        self.part_of_input(chosen)
                    }
                    _ => None,
                }
            }
            _ => None,
        }
    }

    fn input(&self, name: &str) -> Option<&'a (dyn Val + 'static)> {
        let (_, Input(value)) = self.inputs.iter().find(|(own, _)| *own == name)?;
        Some(&**value)
    }
}

/// Whether the cost of a condition may go beyond a few comparisons.
fn may_be_costly(tree: &IdedExpr) -> bool {
    match &tree.expr {
        Expr::Ident(_) | Expr::Literal(_) => false,
        Expr::Select(select) => may_be_costly(&select.operand),
        Expr::List(list) => list.elements.iter().any(may_be_costly),
        Expr::Call(call) if !call.func_name.contains(char::is_alphabetic) || call.func_name == IN => {
            call.args.iter().any(may_be_costly)
        }
        _ => true,
    }
}

/// One evaluation of one expression.
struct Run<'r, 'a> {
    scope: &'r Scope<'a>,
    /// The library wants a resolver that threads could share.
    budget: Mutex<Budget>,
    asks_authorizer: AtomicBool,
    /// A resolver can only say that there is no value, so the cause is kept here.
    failed_variable: OnceLock<Failure>,
}

impl Run<'_, '_> {
    fn budget(&self) -> MutexGuard<'_, Budget> {
        self.budget.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl VariableResolver for Run<'_, '_> {
    fn resolve<'b>(&'b self, name: &str) -> Option<CowVal<'b, 'b>> {
        if let Some(value) = self.scope.input(name) {
            return Some(CowVal::Borrowed(value));
        }
        if name == TURN {
            let may_go_on = cost::so_far().map_or_else(|| self.budget().take_turn(), |cost| cost <= cost::LIMIT);
            return Some(CowVal::Borrowed(if may_go_on {
                &CelBool::TRUE
            } else {
                &CelBool::FALSE
            }));
        }
        if name == AUTHORIZER {
            self.asks_authorizer.store(true, Ordering::Relaxed);
        }
        match self.scope.variable(self.scope.variables.position(name)?) {
            Ok(Held::PartOfInput(value)) => Some(CowVal::Borrowed(*value)),
            Ok(Held::Own(value)) => Some(CowVal::Borrowed(&**value)),
            Err(failure) => {
                self.asks_authorizer
                    .fetch_or(failure.needs_authorizer, Ordering::Relaxed);
                self.failed_variable.get_or_init(|| failure.clone());
                None
            }
        }
    }
}
