//! Regular expressions, in Go's dialect.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use regex::{Regex, RegexBuilder};

use super::{Library, Text};

/// A pattern can come from an object, so both their number and their size are bounded.
const MAX_CACHED: usize = 256;
const MAX_CACHED_PATTERN: usize = 1 << 10;
const MAX_PROGRAM: usize = 1 << 20;

pub(super) fn declare(env: &mut Library) {
    declare!(env, Function "@matches", |text: Text, pattern: Text| compiled(&pattern)?.is_match(&text));
    declare!(env, Method "find", |text: Text, pattern: Text| find_all(&text, &pattern, 1)?.pop().unwrap_or_default());
    declare!(env, Method "findAll", |text: Text, pattern: Text| find_all(&text, &pattern, -1)?);
    declare!(env, Method "findAll", |text: Text, pattern: Text, limit: i64| find_all(&text, &pattern, limit)?);
}

/// A negative limit is none.
fn find_all(text: &str, pattern: &str, limit: i64) -> Option<Vec<String>> {
    let regex = compiled(pattern)?;
    let found = regex.find_iter(text).take(limit.try_into().unwrap_or(usize::MAX));
    Some(found.map(|found| found.as_str().into()).collect())
}

fn compiled(pattern: &str) -> Option<Arc<Regex>> {
    static CACHE: LazyLock<Mutex<HashMap<String, Arc<Regex>>>> = LazyLock::new(Mutex::default);
    let cache = || CACHE.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(regex) = cache().get(pattern) {
        return Some(regex.clone());
    }
    let mut builder = RegexBuilder::new(&from_go(pattern));
    let regex = Arc::new(builder.size_limit(MAX_PROGRAM).build().ok()?);
    if pattern.len() <= MAX_CACHED_PATTERN {
        let mut cache = cache();
        if cache.len() == MAX_CACHED {
            cache.clear();
        }
        cache.insert(pattern.into(), regex.clone());
    }
    Some(regex)
}

/// Go's shorthand classes are ASCII, it has `\Q…\E`, and its classes neither nest nor combine.
fn from_go(pattern: &str) -> String {
    let mut translated = String::new();
    let mut is_in_class = false;
    let mut rest = pattern;
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '\\' => 1 + rest[1..].chars().next().map_or(0, char::len_utf8),
            '[' if is_in_class && rest.starts_with("[:") => rest.find(":]").map_or(1, |end| end + 2),
            '[' if !is_in_class => ["[^]", "[]"]
                .iter()
                .find(|start| rest.starts_with(**start))
                .map_or(1, |start| start.len()),
            _ => first.len_utf8(),
        };
        let (token, after) = rest.split_at(length);
        rest = after;
        match token {
            r"\d" => translated += "[0-9]",
            r"\D" => translated += "[^0-9]",
            r"\w" => translated += "[0-9A-Za-z_]",
            r"\W" => translated += "[^0-9A-Za-z_]",
            r"\s" => translated += r"[\t\n\f\r ]",
            r"\S" => translated += r"[^\t\n\f\r ]",
            r"\b" | r"\B" => translated += &format!("(?-u:{token})"),
            r"\<" | r"\>" => translated += &token[1..],
            r"\Q" => {
                let (quoted, after) = rest.split_once(r"\E").unwrap_or((rest, ""));
                translated += &regex::escape(quoted);
                rest = after;
            }
            "[" | "&" | "~" if is_in_class => translated += &regex::escape(token),
            _ => {
                is_in_class = (is_in_class || first == '[') && token != "]";
                translated += token;
            }
        }
    }
    translated
}
