//! The formats of Kubernetes names, and patterns over them.

use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;

/// The longest DNS label, label value or label name.
pub const MAX_LABEL: usize = 63;

/// Whether `text` starts and ends with a letter, and has only letters and `punctuation` between.
fn is_word(text: &str, is_letter: impl Fn(u8) -> bool, punctuation: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(|&b| is_letter(b))
        && bytes.last().is_some_and(|&b| is_letter(b))
        && bytes.iter().all(|&b| is_letter(b) || punctuation.contains(&b))
}

/// Whether `text` matches `^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`, whatever its length.
pub fn has_dns_label_form(text: &str) -> bool {
    is_word(text, |b| b.is_ascii_lowercase() || b.is_ascii_digit(), b"-")
}

/// Whether `text` is a DNS-1123 label, such as a namespace's name.
pub fn is_dns_label(text: &str) -> bool {
    text.len() <= MAX_LABEL && has_dns_label_form(text)
}

/// Whether `text` is a DNS-1123 subdomain, such as most objects' names.
pub fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(has_dns_label_form)
}

/// Whether `text` may be the value of a label. It may be empty.
pub fn is_label_value(text: &str) -> bool {
    text.is_empty() || (text.len() <= MAX_LABEL && is_word(text, |b| b.is_ascii_alphanumeric(), b"-_."))
}

/// Whether `text` may be the key of a label.
pub fn is_label_key(text: &str) -> bool {
    let is_name = |name: &str| !name.is_empty() && is_label_value(name);
    match text.split_once('/') {
        Some((prefix, name)) => is_dns_subdomain(prefix) && is_name(name),
        None => is_name(text),
    }
}

/// The port that `text` is: only ASCII digits, from 1 to 65535.
pub fn port(text: &str) -> Option<u16> {
    if text.starts_with('+') {
        return None;
    }
    text.parse().ok().filter(|&port| port > 0)
}

/// An exact name, or a prefix followed by `*`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline, extend("pattern" = r"^([^*]+\*?|\*)$"))]
pub struct Pattern(String);

impl Pattern {
    /// A pattern that the source code spells out, and so needs no check.
    pub fn trusted(text: &str) -> Self {
        Self(text.into())
    }

    /// What comes before the `*`, unless this is an exact name.
    pub fn prefix(&self) -> Option<&str> {
        self.0.strip_suffix('*')
    }

    /// The pattern as it was written.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether `name` is this name, or has this prefix.
    pub fn matches(&self, name: &str) -> bool {
        match self.prefix() {
            Some(prefix) => name.starts_with(prefix),
            None => self.0 == name,
        }
    }
}

/// Whether one of `patterns` matches `name`.
pub fn any_matches(patterns: &[Pattern], name: &str) -> bool {
    patterns.iter().any(|pattern| pattern.matches(name))
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.is_empty() {
            return Err("a name cannot be empty".into());
        }
        if text.strip_suffix('*').unwrap_or(&text).contains('*') {
            return Err(format!("{text:?} has a `*` that is not its last character"));
        }
        Ok(Self(text))
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn label_keys_take_one_dns_prefix() {
        for good in ["a", "A_b.c", "example.com/team"] {
            assert!(is_label_key(good), "{good}");
        }
        for bad in ["", "/a", "a/", "a/b/c", "Example.com/a", "-a", "a b", &"a".repeat(64)] {
            assert!(!is_label_key(bad), "{bad}");
        }
    }

    #[test]
    fn a_star_is_allowed_only_at_the_end() {
        let pattern = |text: &str| Pattern::try_from(text.to_owned());
        assert!(pattern("kube-*").unwrap().matches("kube-system"));
        assert!(!pattern("kube").unwrap().matches("kube-system"));
        assert!(pattern("*").unwrap().matches(""));
        assert!(pattern("*-prod").unwrap_err().contains("last character"));
    }
}
