//! The smallest JSON Patch between two objects that a reader would expect.

use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, Patch, PatchOperation, RemoveOperation, ReplaceOperation};
use serde_json::{Map, Value};

/// The adds, replaces and removes that turn `from` into `to`.
///
/// Unlike `json_patch::diff`, an item put at the front of a list is one operation, not a rewrite
/// of every item behind it.
pub fn between(from: &Value, to: &Value) -> Patch {
    between_fields(&PointerBuf::new(), from, to)
}

/// The same for two versions of the field `at`.
pub fn between_fields(at: &PointerBuf, from: &Value, to: &Value) -> Patch {
    let mut operations = Vec::new();
    compare(at, Some(from), Some(to), &mut operations);
    Patch(operations)
}

fn compare(at: &PointerBuf, from: Option<&Value>, to: Option<&Value>, out: &mut Vec<PatchOperation>) {
    match (from, to) {
        (Some(Value::Object(from)), Some(Value::Object(to))) => compare_maps(at, from, to, out),
        (Some(Value::Array(from)), Some(Value::Array(to))) => compare_lists(at, from, to, out),
        (Some(from), Some(to)) => {
            if from != to {
                out.push(PatchOperation::Replace(ReplaceOperation {
                    path: at.clone(),
                    value: to.clone(),
                }));
            }
        }
        (None, Some(to)) => out.push(PatchOperation::Add(AddOperation {
            path: at.clone(),
            value: to.clone(),
        })),
        (Some(_), None) => out.push(PatchOperation::Remove(RemoveOperation { path: at.clone() })),
        (None, None) => {}
    }
}

fn compare_maps(at: &PointerBuf, from: &Map<String, Value>, to: &Map<String, Value>, out: &mut Vec<PatchOperation>) {
    let added = to.keys().filter(|key| !from.contains_key(*key));
    for key in from.keys().chain(added) {
        if from.get(key) != to.get(key) {
            compare(&at.with_trailing_token(key.as_str()), from.get(key), to.get(key), out);
        }
    }
}

/// Compares only what lies between the items that both lists start and end with.
fn compare_lists(at: &PointerBuf, from: &[Value], to: &[Value], out: &mut Vec<PatchOperation>) {
    let head = count_equal(from.iter(), to.iter());
    let tail = count_equal(from[head..].iter().rev(), to[head..].iter().rev());
    let from = &from[head..from.len() - tail];
    let to = &to[head..to.len() - tail];
    for offset in 0..from.len().max(to.len()) {
        // Each removal moves the next item to the same place.
        let index = head + offset.min(to.len());
        compare(&at.with_trailing_token(index), from.get(offset), to.get(offset), out);
    }
}

/// How many items the two have in common before they first differ.
fn count_equal<'a>(left: impl Iterator<Item = &'a Value>, right: impl Iterator<Item = &'a Value>) -> usize {
    left.zip(right).take_while(|(a, b)| a == b).count()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_patch_touches_only_what_changed() {
        for (from, to, operations) in [
            (json!({"a/b~": [1, 2, 3]}), json!({"a/b~": [0, 1, 2, 3]}), 1),
            (json!([1, 2, 3, 4]), json!([1, 4]), 2),
            (json!([1, 1]), json!([1, 1, 1]), 1),
            (json!([{"x": 1}, 2]), json!([{"x": 1, "y": 2}, 3, 4]), 3),
            (json!({"a": null, "b": 1}), json!({"a": {"c": 1}}), 2),
        ] {
            let patch = between(&from, &to);
            let mut patched = from.clone();
            json_patch::patch(&mut patched, &patch).unwrap();
            assert_eq!(patched, to, "{patch}");
            assert_eq!(patch.len(), operations, "{patch}");
        }
    }
}
