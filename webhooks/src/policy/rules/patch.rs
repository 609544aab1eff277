//! The `defaults` and the `append` of a rule.

use serde_json::{Map, Value};

pub(super) struct Patch {
    defaults: Value,
    append: Value,
}

impl Patch {
    pub fn new(defaults: Option<Map<String, Value>>, append: Option<Map<String, Value>>) -> Option<Self> {
        (defaults.is_some() || append.is_some()).then(|| Self {
            defaults: defaults.unwrap_or_default().into(),
            append: append.unwrap_or_default().into(),
        })
    }

    /// With `stored`, only the fields and the items that that has are filled in.
    pub fn apply(&self, target: &mut Value, stored: Option<&Value>) {
        for (partial, appends) in [(&self.defaults, false), (&self.append, true)] {
            match stored {
                Some(stored) => fill(target, &found_in(stored, partial, appends), appends),
                None => fill(target, partial, appends),
            }
        }
    }
}

/// Gives `target` each field of `partial` that it lacks. Unless it `appends`, a list is one value.
fn fill(target: &mut Value, partial: &Value, appends: bool) {
    match (target, partial) {
        (target @ Value::Null, _) => *target = partial.clone(),
        (Value::Object(fields), Value::Object(wanted)) => {
            for (key, value) in wanted.iter().filter(|(_, value)| !value.is_null()) {
                fill(fields.entry(key).or_insert(Value::Null), value, appends);
            }
        }
        (Value::Array(items), Value::Array(wanted)) if appends => {
            for item in wanted {
                if !has_item(items, item) {
                    items.push(item.clone());
                }
            }
        }
        _ => {}
    }
}

/// The part of `partial` that `stored` has too; null if there is none.
fn found_in(stored: &Value, partial: &Value, appends: bool) -> Value {
    let (found, is_nothing): (Value, _) = match (stored, partial) {
        (Value::Null, _) => return Value::Null,
        (_, Value::Object(wanted)) if !wanted.is_empty() => {
            let each = wanted
                .iter()
                .map(|(key, value)| (key.clone(), found_in(&stored[key], value, appends)));
            let found: Map<_, _> = each.filter(|(_, value)| !value.is_null()).collect();
            let is_nothing = found.is_empty();
            (found.into(), is_nothing)
        }
        (Value::Array(items), Value::Array(wanted)) if appends => {
            let found: Vec<_> = wanted.iter().filter(|item| has_item(items, item)).cloned().collect();
            let is_nothing = found.is_empty();
            (found.into(), is_nothing)
        }
        _ => (partial.clone(), false),
    };
    if is_nothing { Value::Null } else { found }
}

fn has_item(items: &[Value], wanted: &Value) -> bool {
    let has_its_name = |item: &Value| wanted["name"].is_string() && item["name"] == wanted["name"];
    items.iter().any(|item| has_its_name(item) || contains(item, wanted))
}

/// The API server adds defaults to an item, and may then call us again.
fn contains(item: &Value, wanted: &Value) -> bool {
    match (item, wanted) {
        (Value::Object(_), Value::Object(fields)) => fields.iter().all(|(key, field)| contains(&item[key], field)),
        _ => item == wanted,
    }
}
