//! Putting users' text into messages without letting it break out of its line.

use std::borrow::Cow;
use std::fmt::{self, Display};

/// A user's value in quotes, with control characters escaped and a long tail cut off.
pub struct Quoted<'a>(pub &'a str);

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.char_indices().nth(253) {
            Some((end, _)) => write!(f, "{:?}...", &self.0[..end]),
            None => write!(f, "{:?}", self.0),
        }
    }
}

/// `text` with line breaks, escape codes and direction overrides written as escapes.
pub fn one_line(text: &str) -> Cow<'_, str> {
    let disruptive = |c: char| {
        c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    if !text.contains(disruptive) {
        return text.into();
    }
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        if disruptive(c) {
            line.extend(c.escape_default())
        } else {
            line.push(c)
        }
    }
    line.into()
}

/// `text`, with `...` in place of what follows its first `limit` bytes.
pub fn clipped(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.into();
    }
    format!("{}...", &text[..text.floor_char_boundary(limit)])
}

/// The items, separated by commas.
pub fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    let texts: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    texts.join(", ")
}

/// `1 GPU`, `2 GPUs`.
pub fn counted(count: u64, noun: &str) -> String {
    let ending = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{ending}")
}

/// The candidate that `word` most likely misspells, if any is near.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LEAST_LIKENESS: f64 = 0.8;
    let word = word.to_lowercase();
    let likeness = |candidate: &str| strsim::jaro_winkler(&word, &candidate.to_lowercase());
    candidates
        .into_iter()
        .filter(|candidate| likeness(candidate) >= LEAST_LIKENESS)
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_become_escapes() {
        assert_eq!(one_line("a\nb\t\u{1b}[0m é"), "a\\nb\\t\\u{1b}[0m é");
    }

    #[test]
    fn a_long_value_is_cut_between_characters() {
        assert_eq!(
            Quoted(&"é".repeat(300)).to_string(),
            format!("\"{}\"...", "é".repeat(253))
        );
    }
}
