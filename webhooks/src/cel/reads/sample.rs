//! Comparing two objects by what an expression reads of them.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use admitd_core::k8s::quantity::{NANOS, Quantity};
use serde_json::Value;

use super::{Aspect, Bound, Reads, Step};

/// Keyed at random, so that nobody can find two values that pass for one.
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);

#[derive(PartialEq)]
struct Seen {
    hash: u64,
    number: Option<f64>,
}

/// What is read of one object: by the place of the field among the reads, and the hash of where it was found.
#[derive(Default)]
pub(crate) struct Sample(BTreeMap<(usize, u64), Seen>);

pub(super) fn number_in(text: &str) -> Option<f64> {
    Some(Quantity(text.into()).nanos()? as f64 / NANOS as f64)
}

impl Reads {
    /// Adds what is read of the input `name`, which is `value`.
    pub fn sample(&self, name: &str, value: &Value, sample: &mut Sample) {
        for (index, (field, _)) in self
            .0
            .iter()
            .enumerate()
            .filter(|(_, (field, _))| field.follows(&[name]))
        {
            let mut note = |place, value: &Value| {
                sample
                    .0
                    .extend(seen(&field.aspect, value).map(|seen| ((index, place), seen)))
            };
            find(&field.path[1..], value, 0, &mut note);
        }
    }

    /// Whether all that is read is as it was, but for numbers that have moved toward their bounds.
    pub fn is_no_worse(&self, old: &Sample, new: &Sample) -> bool {
        let is_no_worse = |((key, old), new): ((&(usize, u64), &Seen), &Seen)| {
            let (_, bounds) = &self.0[key.0];
            old == new
                || old
                    .number
                    .zip(new.number)
                    .is_some_and(|(old, new)| nears(bounds, old, new))
        };
        old.0.keys().eq(new.0.keys()) && old.0.iter().zip(new.0.values()).all(is_no_worse)
    }
}

fn find(path: &[Step], value: &Value, place: u64, found: &mut impl FnMut(u64, &Value)) {
    match (path, value) {
        ([], _) => found(place, value),
        ([Step::Key(key), rest @ ..], Value::Object(fields)) if fields.contains_key(key) => {
            find(rest, &fields[key], place, found)
        }
        ([Step::Each, rest @ ..], Value::Object(fields)) => {
            for (key, field) in fields {
                find(rest, field, HASHER.hash_one((place, key)), found);
            }
        }
        ([Step::Each, rest @ ..], Value::Array(items)) => {
            for (index, item) in items.iter().enumerate() {
                find(rest, item, HASHER.hash_one((place, index)), found);
            }
        }
        _ => {}
    }
}

/// `None` if it is as good as absent.
fn seen(aspect: &Aspect, value: &Value) -> Option<Seen> {
    let there = Seen { hash: 0, number: None };
    let counted = |count: usize| Seen {
        hash: 0,
        number: Some(count as f64),
    };
    match (aspect, value) {
        (Aspect::Presence, _) => Some(there),
        (Aspect::Has(key), Value::Object(fields)) => fields.contains_key(key).then_some(there),
        (Aspect::Has(item), Value::Array(items)) => items.iter().any(|own| own == item).then_some(there),
        (Aspect::Size, Value::Object(fields)) => Some(counted(fields.len())),
        (Aspect::Size, Value::Array(items)) => Some(counted(items.len())),
        (Aspect::Size, Value::String(text)) => Some(counted(text.chars().count())),
        _ => Some(Seen {
            hash: HASHER.hash_one(value),
            number: value.as_f64().or_else(|| number_in(value.as_str()?)),
        }),
    }
}

/// Whether a number comes nearer to each bound that it broke, and breaks no other.
fn nears(bounds: &[Bound], old: f64, new: f64) -> bool {
    let may_break = |bound: &Bound, number: f64| {
        let is_beyond = |value| {
            if bound.is_upper {
                number >= value
            } else {
                number <= value
            }
        };
        bound.value.is_none_or(is_beyond)
    };
    let mut in_play = bounds
        .iter()
        .filter(|bound| may_break(bound, old) || may_break(bound, new))
        .peekable();
    in_play.peek().is_some() && in_play.all(|bound| if bound.is_upper { new <= old } else { new >= old })
}
