//! The one environment: CEL's standard functions, and Kubernetes' libraries.

/// Adds an overload. Its parameters' types pick it, its body may use `?` on an `Option`, and `None` is an error.
macro_rules! declare {
    ($env:ident, $style:ident $name:expr, |$($parameter:ident: $type:ty),*| $body:expr) => {
        $env.add(super::Style::$style, $name, vec![$(<$type as super::Parameter>::cel_type()),*], |arguments| {
            super::call($name, arguments, |_next| {
                $(let $parameter = <$type as super::Parameter>::of(_next()?)?;)*
                Some(super::Outcome::into_value($body))
            })
        })
    };
}

/// Makes a type of ours a value that expressions can pass around.
macro_rules! opaque {
    ($type:ty, $name:literal) => {
        impl cel::objects::Opaque for $type {
            fn runtime_type_name(&self) -> &str {
                $name
            }
        }

        impl super::Parameter for $type {
            fn cel_type() -> cel::common::types::Type {
                cel::common::types::Type::new_opaque_type($name)
            }

            fn of(value: cel::Value) -> Option<Self> {
                match value {
                    cel::Value::Opaque(opaque) => opaque.downcast_ref().cloned(),
                    _ => None,
                }
            }
        }

        impl super::Outcome for $type {
            fn into_value(self) -> cel::Value {
                cel::Value::Opaque(std::sync::Arc::new(self))
            }
        }
    };
}

/// The comparisons of a type that has a method `order`.
macro_rules! ordered {
    ($env:ident, $type:ty) => {
        declare!($env, Method "compareTo", |a: $type, b: $type| a.order(&b) as i64);
        declare!($env, Method "isLessThan", |a: $type, b: $type| a.order(&b).is_lt());
        declare!($env, Method "isGreaterThan", |a: $type, b: $type| a.order(&b).is_gt());
    };
}

mod conversions;
mod formats;
mod lists;
mod network;
mod numbers;
mod regexes;
mod strings;
mod urls;

use std::sync::{Arc, LazyLock};

use cel::common::functions::Function;
use cel::common::types::{self, Type};
use cel::common::value::{CowVal, Val};
use cel::objects::OptionalValue;
use cel::{Context, Env, ExecutionError, Value};

pub(super) use self::conversions::{AS_GO_PRINTS, IN_UTC, TIME_GETTERS};
pub(super) use self::lists::{ENTRIES, MERGE};
pub(super) use self::regexes::compile_literal;
use super::cost;

/// What comes before the dot in the names of some functions.
pub(super) const QUALIFIERS: [&str; 7] = ["format", "ip", "jsonpatch", "lists", "optional", "sets", "strings"];
/// The crate has these in another dialect. Ours are functions, with an `@` before the name.
pub(super) const REPLACED: [&str; 2] = ["format", "matches"];
/// They are never called, since their receiver has no value here.
const OF_AUTHORIZER: &str = "allowed check error errored fieldSelector group labelSelector name namespace path reason \
    resource serviceAccount subresource";

pub(super) static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    for extension in [cel::extensions::strings, cel::extensions::lists] {
        env.add_extension(extension)
            .expect("the extensions fit the standard library");
    }
    let mut library = Library { env, overloads: 0 };
    declare_counting(&mut library);
    conversions::declare(&mut library);
    formats::declare(&mut library);
    lists::declare(&mut library);
    network::declare(&mut library);
    numbers::declare(&mut library);
    regexes::declare(&mut library);
    strings::declare(&mut library);
    urls::declare(&mut library);
    Arc::new(library.env)
});

/// The calls by which an expression counts its [`cost`]. They hand their operands on without a copy.
fn declare_counting(env: &mut Library) {
    use types::{DYN_TYPE, INT_TYPE};

    env.add(Style::Function, cost::SPEND, vec![INT_TYPE], |arguments| {
        call(cost::SPEND, arguments, |next| {
            cost::spend(i64::of(next()?)?.unsigned_abs());
            Some(true.into())
        })
    });
    env.add(Style::Function, cost::MEASURE, vec![DYN_TYPE, INT_TYPE], cost::measure);
    env.add(
        Style::Function,
        cost::CHARGE,
        vec![DYN_TYPE, INT_TYPE, INT_TYPE],
        cost::charge,
    );
}

/// Whether a function of this name can be called.
pub(super) fn has(function: &str, with_authorizer: bool) -> bool {
    // The crate tells only by refusing a second one.
    let is_declared = Context::with_env(ENV.clone()).add_function(function, || true).is_err();
    is_declared || (with_authorizer && OF_AUTHORIZER.split(' ').any(|name| name == function))
}

pub(super) fn has_type(name: &str) -> bool {
    ENV.types().find_type(name).is_some()
}

enum Style {
    Function,
    /// Its first parameter is its receiver.
    Method,
}

struct Library {
    env: Env,
    overloads: usize,
}

impl Library {
    fn add(&mut self, style: Style, name: &str, mut types: Vec<Type>, function: Function) {
        self.overloads += 1;
        let id = format!("kubernetes_{}", self.overloads);
        let added = match style {
            Style::Function => self.env.add_overload(name, &id, types, function),
            Style::Method => self
                .env
                .add_member_overload(name, &id, types.remove(0), types, function),
        };
        added.expect("each overload is declared once");
    }
}

fn call<'b, 'v>(
    name: &str,
    arguments: Vec<CowVal<'b, 'v>>,
    body: impl FnOnce(&mut dyn FnMut() -> Option<Value>) -> Option<Value>,
) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let mut values = arguments.iter().map(|argument| Value::try_from(argument.as_ref()).ok());
    let result = body(&mut || values.next()?);
    let result = result.ok_or_else(|| ExecutionError::function_error(name, "it refused its arguments"))?;
    let result: Box<dyn Val> = result.try_into()?;
    Ok(CowVal::Owned(result))
}

type Text = Arc<String>;
type List = Arc<Vec<Value>>;

/// What a function can take.
trait Parameter: Sized {
    fn cel_type() -> Type;
    fn of(value: Value) -> Option<Self>;
}

macro_rules! parameters {
    ($($type:ty, $cel_type:ident, $variant:ident;)*) => {$(
        impl Parameter for $type {
            fn cel_type() -> Type {
                types::$cel_type
            }

            fn of(value: Value) -> Option<Self> {
                match value {
                    Value::$variant(inner) => Some(inner),
                    _ => None,
                }
            }
        }
    )*};
}

parameters! {
    bool, BOOL_TYPE, Bool;
    i64, INT_TYPE, Int;
    Text, STRING_TYPE, String;
    List, LIST_TYPE, List;
    cel::objects::Map, MAP_TYPE, Map;
}

impl Parameter for Value {
    fn cel_type() -> Type {
        types::DYN_TYPE
    }

    fn of(value: Value) -> Option<Self> {
        Some(value)
    }
}

/// What a function can give.
trait Outcome {
    fn into_value(self) -> Value;
}

macro_rules! outcomes {
    ($($type:ty),*) => {$(
        impl Outcome for $type {
            fn into_value(self) -> Value {
                self.into()
            }
        }
    )*};
}

outcomes!(bool, i64, f64, &str, String, Value);

impl<T: Outcome> Outcome for Vec<T> {
    fn into_value(self) -> Value {
        Value::List(Arc::new(self.into_iter().map(T::into_value).collect()))
    }
}

impl<T: Outcome> Outcome for Option<T> {
    fn into_value(self) -> Value {
        let optional = self.map_or_else(OptionalValue::none, |value| OptionalValue::of(value.into_value()));
        Value::Opaque(Arc::new(optional))
    }
}
