//! `format`. Kubernetes has its first version, which quotes the strings in a list and groups thousands.

use cel::Value;

use super::{Library, List, Text};

const USUAL_PRECISION: usize = 6;
const MAX_PRECISION: usize = 100;

pub(super) fn declare(env: &mut Library) {
    declare!(env, Function "jsonpatch.escapeKey", |key: Text| key.replace('~', "~0").replace('/', "~1"));
    declare!(env, Function "@format", |template: Text, arguments: List| format(&template, &arguments)?);
}

fn format(template: &str, arguments: &[Value]) -> Option<String> {
    let mut arguments = arguments.iter();
    let mut text = String::new();
    let mut rest = template;
    while let Some((before, clause)) = rest.split_once('%') {
        text += before;
        let (precision, clause) = match clause.strip_prefix('.') {
            Some(digits) => {
                let (digits, clause) = digits.split_at(digits.find(|c: char| !c.is_ascii_digit())?);
                (digits.parse().ok().filter(|digits| *digits <= MAX_PRECISION)?, clause)
            }
            None => (USUAL_PRECISION, clause),
        };
        let (verb, after) = clause.split_at_checked(1)?;
        match verb {
            "%" => text.push('%'),
            _ => text += &convert(verb, precision, arguments.next()?)?,
        }
        rest = after;
    }
    Some(text + rest)
}

fn convert(verb: &str, precision: usize, value: &Value) -> Option<String> {
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    let whole = match value {
        Value::Int(number) => Some(i128::from(*number)),
        Value::UInt(number) => Some(i128::from(*number)),
        Value::Bool(flag) if verb == "b" => Some(i128::from(*flag)),
        _ => None,
    };
    let sign = if whole.is_some_and(i128::is_negative) { "-" } else { "" };
    Some(match (verb, value, whole.map(i128::unsigned_abs)) {
        ("s", _, _) => plain(value)?,
        ("d", _, Some(number)) => format!("{sign}{number}"),
        ("b", _, Some(number)) => format!("{sign}{number:b}"),
        ("o", _, Some(number)) => format!("{sign}{number:o}"),
        ("x", _, Some(number)) => format!("{sign}{number:x}"),
        ("x", Value::String(text), _) => hex(text.as_bytes()),
        ("x", Value::Bytes(bytes), _) => hex(bytes),
        ("X", _, _) => convert("x", precision, value)?.to_uppercase(),
        ("f", Value::Float(number), _) => grouped(&format!("{number:.precision$}")),
        ("e", Value::Float(number), _) => format!("{number:.precision$e}"),
        _ => return None,
    })
}

/// `1,234.5` for `1234.5`.
fn grouped(number: &str) -> String {
    let mut text = number.to_owned();
    let first_digit = usize::from(number.starts_with('-'));
    let mut end = number.find('.').unwrap_or(number.len());
    while end > first_digit + 3 {
        end -= 3;
        text.insert(end, ',');
    }
    text
}

fn plain(value: &Value) -> Option<String> {
    Some(match value {
        Value::String(text) => text.to_string(),
        Value::Bytes(bytes) => String::from_utf8(bytes.to_vec()).ok()?,
        Value::Int(number) => number.to_string(),
        Value::UInt(number) => number.to_string(),
        Value::Float(number) => number.to_string(),
        Value::Bool(flag) => flag.to_string(),
        Value::Null => "null".into(),
        Value::Duration(duration) => format!("{}s", duration.as_seconds_f64()),
        Value::Timestamp(time) => time.to_rfc3339().replace("+00:00", "Z"),
        Value::List(items) => {
            let items: Option<Vec<_>> = items.iter().map(quoted).collect();
            format!("[{}]", items?.join(", "))
        }
        Value::Map(map) => {
            let entry = |(key, value)| Some(format!("{}:{}", quoted(&Value::from(key))?, quoted(value)?));
            let mut entries = map.map.iter().map(entry).collect::<Option<Vec<_>>>()?;
            entries.sort();
            format!("{{{}}}", entries.join(", "))
        }
        _ => return None,
    })
}

/// As it stands in a list or a map.
fn quoted(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => serde_json::to_string(text).ok(),
        Value::Float(number) => Some(format!("{number:.USUAL_PRECISION$}")),
        Value::Duration(_) => Some(format!("duration({:?})", plain(value)?)),
        Value::Timestamp(_) => Some(format!("timestamp({:?})", plain(value)?)),
        _ => plain(value),
    }
}
