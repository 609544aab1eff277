//! The steps of `built_in.yaml`, which explains them.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use admitd_core::k8s::json::{get, slot};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::manifest;

static TABLE: LazyLock<HashMap<String, Vec<Step>>> = LazyLock::new(|| {
    serde_json::from_value(manifest::built_in(include_str!("built_in.yaml"))).expect("the table has this form")
});

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Step {
    at: Vec<String>,
    when: BTreeMap<String, Vec<Value>>,
    r#if: Option<String>,
    set: Map<String, Value>,
    copy: BTreeMap<String, String>,
    like: Option<String>,
    last: bool,
}

pub fn has(kind: &str) -> bool {
    TABLE.contains_key(kind)
}

/// Takes the steps of a kind or a part. Only `with_last` takes those that follow the mutating phase.
pub fn fill(name: &str, value: &mut Value, with_last: bool) {
    let steps = TABLE.get(name).into_iter().flatten();
    for step in steps.filter(|step| with_last || !step.last) {
        for path in step
            .at
            .iter()
            .map(String::as_str)
            .chain(step.at.is_empty().then_some(""))
        {
            each(value, path, &mut |map| step.take(map, with_last));
        }
    }
}

impl Step {
    fn take(&self, map: &mut Value, with_last: bool) {
        let is_met =
            |(path, values): (&String, &Vec<Value>)| values.contains(get(map, &keys(path)).unwrap_or(&Value::Null));
        if !self.when.iter().all(is_met) || self.r#if.as_ref().is_some_and(|key| map.get(key).is_none()) {
            return;
        }
        for (key, default) in &self.set {
            add_missing(&mut map[key], default);
        }
        for (to, from) in &self.copy {
            if let Some(value) = get(map, &keys(from)).cloned() {
                add_missing(slot(map, &keys(to)), &value);
            }
        }
        if let Some(part) = &self.like {
            fill(part, map, with_last);
        }
    }
}

fn keys(path: &str) -> Vec<&str> {
    path.split('.').collect()
}

/// Gives `field` what `default` has and it lacks, at any depth.
pub fn add_missing(field: &mut Value, default: &Value) {
    match (field, default) {
        (field @ Value::Null, _) => *field = default.clone(),
        (field @ Value::Object(_), Value::Object(defaults)) => {
            for (key, default) in defaults {
                add_missing(&mut field[key], default);
            }
        }
        _ => {}
    }
}

/// Calls `change` with each map at a `path` such as `spec.ports.*`.
pub fn each(value: &mut Value, path: &str, change: &mut dyn FnMut(&mut Value)) {
    let (first, rest) = path.split_once('.').unwrap_or((path, ""));
    match (first, value) {
        ("", value @ Value::Object(_)) => change(value),
        ("*", Value::Array(items)) => items.iter_mut().for_each(|item| each(item, rest, change)),
        (key, Value::Object(fields)) => fields
            .get_mut(key)
            .into_iter()
            .for_each(|field| each(field, rest, change)),
        _ => {}
    }
}
