//! Splitting YAML and JSON text into documents, as kubectl does.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Match, Regex};

use super::builder::{Built, Error, build};
use super::node::Node;

pub const TEMPLATE: &str = "this looks like an unrendered template; pipe in the output of `helm template`";
/// What `helm template` writes before each document.
const HELM_SOURCE: &str = "# Source: ";

/// The file that a rendered document comes from, and the line that says so.
pub type Source<'a> = (&'a str, u32);

pub enum Parsed<'a> {
    Document(Node, Option<Source<'a>>),
    Warning(Error),
    Error(Error),
}

/// A part of a file.
struct Chunk<'a> {
    text: &'a str,
    first_line: u32,
}

/// Parses each document on its own, so that a broken one does not hide those after it.
pub fn documents(text: &str, each: &mut dyn FnMut(Parsed)) {
    let mut start = 0;
    let mut end = 0;
    let mut first_line = 1;
    let mut has_content = false;
    for (number, line) in (1..).zip(text.split_inclusive('\n')) {
        // Joining files with `cat` leaves a BOM at the start of each.
        let bare = line.trim_start_matches('\u{feff}');
        // To kubectl this separates too, although YAML wants a space before the comment.
        let has_glued_comment = bare.starts_with("---#");
        if has_glued_comment || (has_content && is_document_marker(bare)) {
            parse(&text[start..end], first_line, each);
            start = end
                + if has_glued_comment {
                    line.len() - bare.len() + "---".len()
                } else {
                    0
                };
            first_line = number;
        }
        has_content |= is_content(bare);
        end += line.len();
    }
    parse(&text[start..], first_line, each);
}

fn is_document_marker(line: &str) -> bool {
    let Some(rest) = line.strip_prefix("---") else {
        return false;
    };
    rest.is_empty() || rest.starts_with(char::is_whitespace)
}

fn is_content(line: &str) -> bool {
    let is_directive = line.starts_with('%');
    !line.trim_start().is_empty() && !is_comment(line) && !is_directive
}

fn is_comment(line: &str) -> bool {
    line.trim_start().starts_with('#')
}

fn parse(text: &str, first_line: u32, each: &mut dyn FnMut(Parsed)) {
    let text = tidied(text);
    let mut first_lines = text.lines().zip(first_line..).take(3);
    let source = first_lines.find_map(|(line, number)| Some((line.strip_prefix(HELM_SOURCE)?.trim_end(), number)));
    let mut error = match build(&text, first_line) {
        Ok(Built { nodes, warnings }) => {
            warnings.into_iter().for_each(|warning| each(Parsed::Warning(warning)));
            return nodes.into_iter().for_each(|node| each(Parsed::Document(node, source)));
        }
        Err(error) => error,
    };
    if let Some(objects) = json_stream(&text, first_line) {
        return objects
            .into_iter()
            .for_each(|object| parse(object.text, object.first_line, each));
    }
    // Some JSON is no YAML 1.1, as with an escaped emoji or a very long key.
    let json = text.trim_start_matches("---");
    if let Ok(value @ serde_json::Value::Object(_)) = serde_json::from_str(json) {
        // Reading it as YAML is what gives each field its line.
        let with_lines = build(&without_surrogates(&text), first_line).ok();
        let node = with_lines.and_then(|mut built| built.nodes.pop());
        return each(Parsed::Document(
            node.unwrap_or_else(|| Node::of(value, first_line)),
            None,
        ));
    }
    // The parser notices what was never closed only after the last line.
    error.line = error.line.min(first_line + text.lines().count() as u32 - 1);
    if let Some(cause) = likely_cause(&text, error.line - first_line) {
        error.cause = cause.into();
    }
    each(Parsed::Error(error));
}

/// JSON text, with the characters themselves in place of their escaped UTF-16 pairs.
fn without_surrogates(json: &str) -> Cow<'_, str> {
    static ESCAPE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(\\u[dD][89abAB]..\\u....)|\\.").expect("it is a pattern"));
    ESCAPE.replace_all(json, |escape: &Captures| {
        let character = |pair: Match| serde_json::from_str::<String>(&format!("\"{}\"", pair.as_str())).ok();
        escape.get(1).and_then(character).unwrap_or_else(|| escape[0].into())
    })
}

/// Without BOMs, and with the end of its last line, which kubectl adds.
fn tidied(text: &str) -> Cow<'_, str> {
    let mut text = Cow::from(text.trim_start_matches('\u{feff}'));
    if text.contains('\u{feff}') {
        text = text.replace("\n\u{feff}", "\n").into();
    }
    if !text.ends_with('\n') {
        text += "\n";
    }
    text
}

/// The parser may notice a line late, so this also looks at the one before `line_index`.
fn likely_cause(text: &str, line_index: u32) -> Option<&'static str> {
    let lines = text.lines().skip(line_index.saturating_sub(1) as usize).take(2);
    lines.filter(|line| !is_comment(line)).find_map(|line| {
        if line.contains("{{") {
            Some(TEMPLATE)
        } else if line.trim_start_matches(' ').starts_with('\t') {
            Some("broken YAML: indent with spaces, not tabs")
        } else if line.contains('\u{a0}') {
            Some("broken YAML: there is a no-break space here or in the line before; type a plain one")
        } else if line.starts_with("```") {
            Some("broken YAML: remove the Markdown fence")
        } else {
            None
        }
    })
}

/// The objects of `text`, if it is several JSON objects in a row, as from `jq`.
fn json_stream(text: &str, mut first_line: u32) -> Option<Vec<Chunk<'_>>> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<serde::de::IgnoredAny>();
    let mut objects = Vec::new();
    let mut start = 0;
    while let Some(parsed) = stream.next() {
        if parsed.is_err() {
            return None;
        }
        let object = &text[start..stream.byte_offset()];
        if !object.ends_with('}') {
            return None;
        }
        objects.push(Chunk {
            text: object,
            first_line,
        });
        start = stream.byte_offset();
        first_line += object.matches('\n').count() as u32;
    }
    if objects.len() > 1 { Some(objects) } else { None }
}
