//! A patch as lines for people.

use admitd_webhooks::k8s::json::child_path;
use admitd_webhooks::k8s::text::{listed, one_line};
use json_patch::{Patch, PatchOperation};
use serde_json::Value;

const WIDTH: usize = 100;

/// The lines of `patch` on `original`, each with `+` or `-`.
pub fn lines(original: &str, patch: &Patch) -> Vec<(char, String)> {
    let (mut object, mut lines): (Value, _) = (serde_json::from_str(original).unwrap_or_default(), Vec::new());
    for operation in patch.iter() {
        let (mut path, mut before) = (String::new(), Some(&object));
        for token in operation.path().tokens() {
            let step = token.decoded();
            (path, before) = match before {
                Some(Value::Array(items)) => (
                    format!("{path}[{step}]"),
                    step.parse().ok().and_then(|i: usize| items.get(i)),
                ),
                parent => (child_path(&path, &step), parent.and_then(|parent| parent.get(&*step))),
            };
        }
        let (removed, added) = match operation {
            PatchOperation::Add(add) => (None, Some(&add.value)),
            PatchOperation::Replace(replace) => (before, Some(&replace.value)),
            _ => (before, None),
        };
        for (sign, value) in [('-', removed), ('+', added)] {
            lines.extend(
                value
                    .into_iter()
                    .flat_map(|value| block(&format!("{path}:"), value))
                    .map(|line| (sign, line)),
            );
        }
        // Indexes refer to the object as the earlier operations left it.
        let _ = json_patch::patch(&mut object, std::slice::from_ref(operation));
    }
    lines
}

/// `head` and the value on one line if they fit; else the value below, as in YAML.
fn block(head: &str, value: &Value) -> Vec<String> {
    let (head, inline) = (one_line(head), inline(value));
    let below: Vec<String> = match value {
        Value::Object(fields) if head.len() + inline.len() > WIDTH => fields
            .iter()
            .flat_map(|(key, v)| block(&format!("{key}:"), v))
            .collect(),
        Value::Array(items) if head.len() + inline.len() > WIDTH => {
            items.iter().flat_map(|item| block("-", item)).collect()
        }
        _ => return vec![format!("{head} {inline}")],
    };
    let mut lines: Vec<String> = below.iter().map(|line| format!("  {line}")).collect();
    match lines.first_mut() {
        Some(first) if head == "-" => first.replace_range(..1, "-"),
        _ => lines.insert(0, head.into()),
    }
    lines
}

fn inline(value: &Value) -> String {
    match value {
        Value::Object(fields) => {
            format!(
                "{{{}}}",
                listed(fields.iter().map(|(k, v)| format!("{}: {}", one_line(k), inline(v))))
            )
        }
        Value::Array(items) => format!("[{}]", listed(items.iter().map(inline))),
        Value::String(text) if text.lines().count() > 3 => format!("<{} lines>", text.lines().count()),
        Value::String(text) if is_plain(text) => text.clone(),
        other => one_line(&other.to_string()).into(),
    }
}

/// Whether it can do without quotes.
fn is_plain(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_./:".contains(&byte))
        && !matches!(text, "true" | "false" | "null")
}
