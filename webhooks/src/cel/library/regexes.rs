//! Regular expressions, in Go's dialect.

mod from_go;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError, Weak};

use admitd_core::k8s::text::Quoted;
use regex::{Regex, RegexBuilder};

use self::from_go::from_go;
use super::{Library, Text, cost};

/// A pattern can come from an object, so both their number and their size are bounded.
const MAX_CACHED: usize = 256;
const MAX_CACHED_PATTERN: usize = 1 << 10;
const MAX_PROGRAM: usize = 1 << 20;
/// A pattern that an administrator wrote may be large. `\pL{1,253}` takes 12 MiB.
const MAX_TRUSTED_PROGRAM: usize = 64 << 20;

/// The patterns that are written out in the expressions that are loaded. Those keep them alive.
static LITERALS: LazyLock<Mutex<HashMap<String, Weak<Regex>>>> = LazyLock::new(Mutex::default);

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

/// Compiles a pattern that an expression has written out. It stays ready for as long as the result is kept.
pub(in crate::cel) fn compile_literal(pattern: &str) -> Result<Arc<Regex>, String> {
    if let Some(regex) = literal(pattern) {
        return Ok(regex);
    }
    let regex = build(pattern, MAX_TRUSTED_PROGRAM).map_err(|error| {
        // The last line has the cause; those before it show our translation of the pattern.
        let text = error.to_string();
        let cause = text.lines().last().unwrap_or_default().trim_start_matches("error: ");
        format!("{} is no regular expression that can be used: {cause}", Quoted(pattern))
    })?;
    let mut literals = LITERALS.lock().unwrap_or_else(PoisonError::into_inner);
    literals.retain(|_, regex| regex.strong_count() > 0);
    let known = literals.get(pattern).and_then(Weak::upgrade).unwrap_or(regex);
    literals.insert(pattern.into(), Arc::downgrade(&known));
    Ok(known)
}

fn literal(pattern: &str) -> Option<Arc<Regex>> {
    LITERALS
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .get(pattern)?
        .upgrade()
}

fn build(pattern: &str, most_bytes: usize) -> Result<Arc<Regex>, regex::Error> {
    let mut builder = RegexBuilder::new(&from_go(pattern));
    builder.octal(true).size_limit(most_bytes).build().map(Arc::new)
}

fn compiled(pattern: &str) -> Option<Arc<Regex>> {
    static CACHE: LazyLock<Mutex<HashMap<String, Arc<Regex>>>> = LazyLock::new(Mutex::default);
    let cache = || CACHE.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(regex) = literal(pattern).or_else(|| cache().get(pattern).cloned()) {
        return Some(regex);
    }
    // Only admission policies count their cost, and no server evaluates those.
    let is_in_command = cost::so_far().is_some();
    let regex = build(
        pattern,
        if is_in_command {
            MAX_TRUSTED_PROGRAM
        } else {
            MAX_PROGRAM
        },
    )
    .ok()?;
    if pattern.len() <= MAX_CACHED_PATTERN {
        let mut cache = cache();
        if cache.len() == MAX_CACHED {
            cache.clear();
        }
        cache.insert(pattern.into(), regex.clone());
    }
    Some(regex)
}
