//! The smallest JSON Patch between two objects that a reader would expect.

use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, Patch, PatchOperation, RemoveOperation, ReplaceOperation};
use serde_json::Value;

/// The adds, replaces and removes that turn `from` into `to`.
///
/// Unlike `json_patch::diff`, an item put at the front of a list is one operation, not a rewrite
/// of every item behind it.
pub fn between(from: &Value, to: &Value) -> Patch {
    let mut operations = Vec::new();
    compare(&PointerBuf::new(), Some(from), Some(to), &mut operations);
    Patch(operations)
}

fn compare(at: &PointerBuf, from: Option<&Value>, to: Option<&Value>, out: &mut Vec<PatchOperation>) {
    match (from, to) {
        (Some(Value::Object(from)), Some(Value::Object(to))) => {
            for key in from.keys().chain(to.keys().filter(|key| !from.contains_key(*key))) {
                if from.get(key) != to.get(key) {
                    compare(&at.with_trailing_token(key.as_str()), from.get(key), to.get(key), out);
                }
            }
        }
        (Some(Value::Array(from)), Some(Value::Array(to))) => {
            let head = from.iter().zip(to).take_while(|(a, b)| a == b).count();
            let (from, to) = (&from[head..], &to[head..]);
            let tail = from
                .iter()
                .rev()
                .zip(to.iter().rev())
                .take_while(|(a, b)| a == b)
                .count();
            let (from, to) = (&from[..from.len() - tail], &to[..to.len() - tail]);
            for i in 0..from.len().max(to.len()) {
                // Each removal moves the next item to the same place.
                compare(
                    &at.with_trailing_token(head + i.min(to.len())),
                    from.get(i),
                    to.get(i),
                    out,
                );
            }
        }
        _ if from == to => {}
        (_, None) => out.push(PatchOperation::Remove(RemoveOperation { path: at.clone() })),
        (None, Some(value)) => out.push(PatchOperation::Add(AddOperation {
            path: at.clone(),
            value: value.clone(),
        })),
        (_, Some(value)) => out.push(PatchOperation::Replace(ReplaceOperation {
            path: at.clone(),
            value: value.clone(),
        })),
    }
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
            let (patch, mut patched) = (between(&from, &to), from.clone());
            json_patch::patch(&mut patched, &patch).unwrap();
            assert_eq!((patched, patch.len()), (to, operations), "{patch}");
        }
    }
}
