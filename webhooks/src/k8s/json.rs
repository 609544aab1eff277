//! Small tools for JSON text, JSON trees and the field paths in messages.

use serde_json::{Map, Value};
use serde_path_to_error::Segment;

/// The brackets and commas of JSON text that stand outside its strings.
pub fn structure(text: &str) -> impl Iterator<Item = u8> {
    let (mut in_string, mut escaped) = (false, false);
    text.bytes().filter(move |&byte| {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = in_string,
            b'"' => in_string = !in_string,
            b'{' | b'}' | b'[' | b']' | b',' => return !in_string,
            _ => {}
        }
        false
    })
}

/// Removes every map entry that is null, as the API server does.
pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|_, child| !child.is_null());
            map.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// The value at `path` below `value`.
pub fn get<'a>(value: &'a Value, path: &[&str]) -> Option<&'a Value> {
    path.iter()
        .try_fold(value, |parent, key| parent.get(key))
        .filter(|found| !found.is_null())
}

/// The string at `path`, unless it is empty.
pub fn get_str<'a>(value: &'a Value, path: &[&str]) -> Option<&'a str> {
    get(value, path)?.as_str().filter(|text| !text.is_empty())
}

/// The value at `path`, to change in place.
pub fn get_mut<'a>(value: &'a mut Value, path: &[&str]) -> Option<&'a mut Value> {
    path.iter().try_fold(value, |parent, key| parent.get_mut(key))
}

/// The place at `path`, made (as null) with its parents if need be.
///
/// A parent that is no map is replaced, so decode the fields on the way first.
pub fn slot<'a>(value: &'a mut Value, path: &[&str]) -> &'a mut Value {
    path.iter().fold(value, |parent, key| {
        if !parent.is_object() {
            *parent = Value::Object(Map::new());
        }
        &mut parent[key]
    })
}

/// Appends `item` to the list at `path`, which is made if need be.
pub fn push(value: &mut Value, path: &[&str], item: Value) {
    match slot(value, path) {
        Value::Array(items) => items.push(item),
        other => *other = Value::Array(vec![item]),
    }
}

/// Removes the map entry at `path`, if there is one.
pub fn remove(value: &mut Value, path: &[&str]) -> Option<Value> {
    let (last, parents) = path.split_last()?;
    get_mut(value, parents)?.as_object_mut()?.remove(*last)
}

/// `parent.child`, or `parent[child]` if the key would be ambiguous otherwise.
pub fn child_path(parent: &str, key: &str) -> String {
    let plain = !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
    if plain {
        join_path(parent, key)
    } else {
        format!("{parent}[{key}]")
    }
}

/// The path `child` below the path `parent`. Either may be empty.
pub fn join_path(parent: &str, child: &str) -> String {
    let dot = if parent.is_empty() || child.is_empty() || child.starts_with('[') {
        ""
    } else {
        "."
    };
    format!("{parent}{dot}{child}")
}

/// The keys and indexes of a field path such as `spec.nodes[a.b].steps[0]`.
pub fn path_steps(path: &str) -> impl Iterator<Item = &str> {
    let mut rest = path;
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches('.');
        let (step, after) = match rest.strip_prefix('[') {
            Some(inner) => inner.split_once(']')?,
            None if rest.is_empty() => return None,
            None => rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len())),
        };
        rest = after;
        Some(step)
    })
}

pub(crate) fn path_of(path: &serde_path_to_error::Path) -> String {
    path.iter().fold(String::new(), |parent, segment| match segment {
        Segment::Seq { index } => format!("{parent}[{index}]"),
        Segment::Map { key } | Segment::Enum { variant: key } => child_path(&parent, key),
        Segment::Unknown => parent,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn brackets_in_strings_are_no_structure() {
        let found: Vec<u8> = structure(r#"{"a\"[":["\\",{}]}"#).collect();
        assert_eq!(found, b"{[,{}]}");
    }

    #[test]
    fn a_path_splits_into_what_it_was_made_of() {
        let path = child_path(&child_path("metadata", "labels"), "a.b/c") + "[2].x";
        assert_eq!(
            path_steps(&path).collect::<Vec<_>>(),
            ["metadata", "labels", "a.b/c", "2", "x"]
        );
    }
}
