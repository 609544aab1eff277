//! What an unquoted YAML scalar means to kubectl, which follows YAML 1.1 more than 1.2.

use serde_json::{Number, Value};

/// The value of a plain scalar. Infinity and NaN have none in JSON.
pub fn plain(text: &str) -> Option<Value> {
    if matches!(without_sign(text), ".inf" | ".Inf" | ".INF") || matches!(text, ".nan" | ".NaN" | ".NAN") {
        return None;
    }
    let value = match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => false.into(),
        _ => match number(text) {
            Some(number) => Value::Number(number),
            None => text.into(),
        },
    };
    Some(value)
}

fn without_sign(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

fn number(text: &str) -> Option<Number> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || matches!(c, '+' | '-' | '.')) {
        return None;
    }
    let text = text.replace('_', "");
    integer(&text).or_else(|| float(&text))
}

fn float(text: &str) -> Option<Number> {
    // Rust would also parse words such as `+infinity`.
    if !text
        .bytes()
        .all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte))
    {
        return None;
    }
    let float: f64 = text.parse().ok()?;
    // On its way through JSON, 1e3 becomes the whole number 1000.
    if float.fract() == 0.0 && float.abs() < 9e18 {
        return Some(Number::from(float as i64));
    }
    Number::from_f64(float)
}

fn integer(text: &str) -> Option<Number> {
    let unsigned = without_sign(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', _, ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = i128::from(u64::from_str_radix(digits, radix).ok()?);
    Number::from_i128(if text.starts_with('-') { -magnitude } else { magnitude })
}
