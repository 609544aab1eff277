//! Small tools for JSON text, JSON trees and the field paths in messages.

use serde_json::{Map, Value};
use serde_path_to_error::Segment;

/// The brackets and commas of JSON text that stand outside its strings.
pub fn structure(text: &str) -> impl Iterator<Item = u8> {
    let mut in_string = false;
    let mut escaped = false;
    text.bytes().filter(move |&byte| {
        if escaped {
            escaped = false;
            return false;
        }
        match byte {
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
            for child in map.values_mut() {
                drop_nulls(child);
            }
        }
        Value::Array(items) => {
            for item in items {
                drop_nulls(item);
            }
        }
        _ => {}
    }
}

/// The value at `path` below `value`.
pub fn get<'a>(value: &'a Value, path: &[&str]) -> Option<&'a Value> {
    let mut found = value;
    for key in path {
        found = found.get(key)?;
    }
    if found.is_null() { None } else { Some(found) }
}

/// The string at `path`, unless it is empty.
pub fn get_str<'a>(value: &'a Value, path: &[&str]) -> Option<&'a str> {
    get(value, path)?.as_str().filter(|text| !text.is_empty())
}

/// The value at `path`, to change in place.
pub fn get_mut<'a>(value: &'a mut Value, path: &[&str]) -> Option<&'a mut Value> {
    let mut found = value;
    for key in path {
        found = found.get_mut(key)?;
    }
    Some(found)
}

/// The place at `path`, made (as null) with its parents if need be.
///
/// A parent that is no map is replaced, so decode the fields on the way first.
pub fn slot<'a>(value: &'a mut Value, path: &[&str]) -> &'a mut Value {
    let mut place = value;
    for key in path {
        if !place.is_object() {
            *place = Value::Object(Map::new());
        }
        place = &mut place[key];
    }
    place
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
    if parent.is_empty() || child.is_empty() || child.starts_with('[') {
        format!("{parent}{child}")
    } else {
        format!("{parent}.{child}")
    }
}

/// The keys and indexes of a field path such as `spec.nodes[a.b].steps[0]`.
pub fn path_steps(path: &str) -> impl Iterator<Item = &str> {
    let mut rest = path;
    std::iter::from_fn(move || {
        let (step, after) = first_step(rest)?;
        rest = after;
        Some(step)
    })
}

/// The first key or index of `path`, and what follows it.
fn first_step(path: &str) -> Option<(&str, &str)> {
    let path = path.trim_start_matches('.');
    if path.is_empty() {
        return None;
    }
    if let Some(bracketed) = path.strip_prefix('[') {
        return bracketed.split_once(']');
    }
    let end = path.find(['.', '[']).unwrap_or(path.len());
    Some(path.split_at(end))
}

/// Where decoding failed, as messages write it.
pub fn path_of(segments: &serde_path_to_error::Path) -> String {
    let mut path = String::new();
    for segment in segments {
        match segment {
            Segment::Seq { index } => path = format!("{path}[{index}]"),
            Segment::Map { key } | Segment::Enum { variant: key } => path = child_path(&path, key),
            Segment::Unknown => {}
        }
    }
    path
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
