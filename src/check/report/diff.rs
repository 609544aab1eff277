//! A patch as lines for people.

use admitd_core::k8s::json::child_path;
use admitd_core::k8s::text::{listed, one_line};
use admitd_webhooks::policy::builtin::kserve::connections::SecretValues;
use json_patch::{Patch, PatchOperation};
use serde_json::Value;

const WIDTH: usize = 100;

pub enum Line {
    Added(String),
    Removed(String),
}

/// The lines of `patch` on `object`.
pub fn lines(mut object: Value, patch: &Patch) -> Vec<Line> {
    let mut lines = Vec::new();
    for operation in patch.iter() {
        let (path, before) = target(&object, operation);
        let head = format!("{path}:");
        if let Some(value) = before
            && !matches!(operation, PatchOperation::Add(_))
        {
            lines.extend(block(&head, value).into_iter().map(Line::Removed));
        }
        if let Some(value) = added_value(operation) {
            lines.extend(block(&head, value).into_iter().map(Line::Added));
        }
        // Indexes refer to the object as the earlier operations left it.
        let _ = json_patch::patch(&mut object, std::slice::from_ref(operation));
    }
    lines
}

/// The field path that `operation` changes, and what `object` has there.
fn target<'a>(object: &'a Value, operation: &PatchOperation) -> (String, Option<&'a Value>) {
    let mut path = String::new();
    let mut value = Some(object);
    for token in operation.path().tokens() {
        let step = token.decoded();
        if let Some(Value::Array(items)) = value {
            path = format!("{path}[{step}]");
            value = step.parse().ok().and_then(|index: usize| items.get(index));
        } else {
            path = child_path(&path, &step);
            value = value.and_then(|parent| parent.get(&*step));
        }
    }
    (path, value)
}

fn added_value(operation: &PatchOperation) -> Option<&Value> {
    match operation {
        PatchOperation::Add(add) => Some(&add.value),
        PatchOperation::Replace(replace) => Some(&replace.value),
        _ => None,
    }
}

/// `head` and the value on one line if they fit; else the value below, as in YAML.
fn block(head: &str, value: &Value) -> Vec<String> {
    let head = one_line(head);
    let inline = inline(value);
    let has_children = value.is_object() || value.is_array();
    if !has_children || head.len() + inline.len() <= WIDTH {
        return vec![format!("{head} {inline}")];
    }
    let mut lines: Vec<String> = children(value).iter().map(|line| format!("  {line}")).collect();
    // A list item starts on the line of its dash.
    if head == "-"
        && let Some(first) = lines.first_mut()
    {
        first.replace_range(..1, "-");
    } else {
        lines.insert(0, head.into());
    }
    lines
}

fn children(value: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    match value {
        Value::Object(fields) => {
            for (key, field) in fields {
                lines.extend(block(&format!("{key}:"), field));
            }
        }
        Value::Array(items) => {
            for item in items {
                lines.extend(block("-", item));
            }
        }
        _ => {}
    }
    lines
}

fn inline(value: &Value) -> String {
    match value {
        Value::Object(fields) => {
            let entries = fields
                .iter()
                .map(|(key, field)| format!("{}: {}", one_line(key), inline(field)));
            format!("{{{}}}", listed(entries))
        }
        Value::Array(items) => format!("[{}]", listed(items.iter().map(inline))),
        Value::String(text) if text.lines().count() > 3 => format!("<{} lines>", text.lines().count()),
        Value::String(text) if is_plain(text) || SecretValues::is_placeholder(text) => text.clone(),
        other => one_line(&other.to_string()).into(),
    }
}

/// Whether it can do without quotes.
fn is_plain(text: &str) -> bool {
    let starts_as_word = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/');
    let is_safe = |byte: u8| byte.is_ascii_alphanumeric() || b"-_./:".contains(&byte);
    starts_as_word && text.bytes().all(is_safe) && !matches!(text, "true" | "false" | "null")
}
