//! Lists, sets and optionals, and what the macros with two variables are made of.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::sync::Arc;

use cel::Value;
use cel::objects::{Map, OptionalValue};

use super::{Library, List};

/// Each index of a list or key of a map, paired with its value.
pub(in crate::cel) const ENTRIES: &str = "@entries";
/// One map from a list of them.
pub(in crate::cel) const MERGE: &str = "@merge";

/// Comparing sets takes the product of their sizes, which the API server's cost limit bounds too.
const MAX_COMPARISONS: usize = 1_000_000;

pub(super) fn declare(env: &mut Library) {
    declare!(env, Method "isSorted", |list: List| is_sorted(&list)?);
    declare!(env, Method "sum", |list: List| sum(&list)?);
    declare!(env, Method "min", |list: List| extreme(&list, Ordering::Less)?);
    declare!(env, Method "max", |list: List| extreme(&list, Ordering::Greater)?);
    declare!(env, Method "includes", |list: List, item: Value| list.contains(&item));
    declare!(env, Method "indexOf", |list: List, item: Value| index(list.iter().position(|own| *own == item)));
    declare!(env, Method "lastIndexOf", |list: List, item: Value| index(list.iter().rposition(|own| *own == item)));

    declare!(env, Function "sets.contains", |all: List, some: List| common(&all, &some)? == some.len());
    declare!(env, Function "sets.intersects", |a: List, b: List| common(&a, &b)? > 0);
    declare!(env, Function "sets.equivalent", |a: List, b: List| common(&a, &b)? == b.len() && common(&b, &a)? == a.len());

    declare!(env, Method "first", |list: List| list.first().cloned());
    declare!(env, Method "last", |list: List| list.last().cloned());
    declare!(env, Method "unwrapOpt", |list: List| present(&list)?);
    declare!(env, Function "optional.unwrap", |list: List| present(&list)?);

    declare!(env, Function ENTRIES, |list: List| pairs((0..).map(Value::Int).zip(list.iter())));
    declare!(env, Function ENTRIES, |map: Map| pairs(map.map.iter().map(|(key, value)| (key.into(), value))));
    declare!(env, Function MERGE, |maps: List| merge(&maps)?);
}

fn is_sorted(list: &[Value]) -> Option<bool> {
    let mut orders = list.windows(2).map(|pair| pair[0].partial_cmp(&pair[1]));
    orders.try_fold(true, |is_sorted, order| Some(order?.is_le() && is_sorted))
}

fn sum(list: &[Value]) -> Option<Value> {
    let Some((first, rest)) = list.split_first() else {
        return Some(Value::Int(0));
    };
    if !matches!(
        first,
        Value::Int(_) | Value::UInt(_) | Value::Float(_) | Value::Duration(_)
    ) {
        return None;
    }
    rest.iter()
        .try_fold(first.clone(), |sum, item| (sum + item.clone()).ok())
}

fn extreme(list: &[Value], wanted: Ordering) -> Option<Value> {
    let mut best = list.first()?;
    for item in list {
        if item.partial_cmp(best)? == wanted {
            best = item;
        }
    }
    Some(best.clone())
}

fn index(position: Option<usize>) -> i64 {
    position.map_or(-1, |position| position as i64)
}

/// How many of `some` are in `all`.
fn common(all: &[Value], some: &[Value]) -> Option<usize> {
    let is_affordable = all.len().saturating_mul(some.len()) <= MAX_COMPARISONS;
    is_affordable.then(|| some.iter().filter(|item| all.contains(item)).count())
}

fn present(optionals: &[Value]) -> Option<Vec<Value>> {
    let mut values = Vec::new();
    for optional in optionals {
        values.extend(<&OptionalValue>::try_from(optional).ok()?.value().cloned());
    }
    Some(values)
}

fn pairs<'a>(entries: impl Iterator<Item = (Value, &'a Value)>) -> Vec<Vec<Value>> {
    entries.map(|(key, value)| vec![key, value.clone()]).collect()
}

/// `None` if a key repeats.
fn merge(maps: &[Value]) -> Option<Value> {
    let mut merged = HashMap::new();
    for map in maps {
        let Value::Map(Map { map }) = map else { return None };
        for (key, value) in map.iter() {
            if merged.insert(key.clone(), value.clone()).is_some() {
                return None;
            }
        }
    }
    Some(Value::Map(Map { map: Arc::new(merged) }))
}
