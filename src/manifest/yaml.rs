//! Splitting YAML and JSON text into documents, as kubectl does.

use super::builder::{Built, Error, build};
use super::json;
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

/// Parses each document on its own, so that a broken one does not hide those after it.
pub fn documents(text: &str, each: &mut dyn FnMut(Parsed)) {
    // Joining files with `cat` leaves a BOM at the start of each.
    let mut text = text.replace("\n\u{feff}", "\n");
    // kubectl ends the last line, which a block scalar keeps.
    if !text.ends_with('\n') {
        text.push('\n');
    }
    let mut start = 0;
    let mut end = 0;
    let mut first_line = 1;
    let mut has_content = false;
    for (number, line) in (1..).zip(text.split_inclusive('\n')) {
        // To kubectl this separates too, although YAML wants a space before the comment.
        let has_glued_comment = line.starts_with("---#");
        if has_glued_comment || (has_content && is_document_marker(line)) {
            parse(&text[start..end], first_line, each);
            start = end + if has_glued_comment { "---".len() } else { 0 };
            first_line = number;
        }
        has_content |= is_content(line);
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
    let mut first_lines = text.lines().zip(first_line..).take(3);
    let source = first_lines.find_map(|(line, number)| Some((line.strip_prefix(HELM_SOURCE)?.trim_end(), number)));
    // Some JSON is no YAML 1.1: an escaped emoji, a very long key, or several objects in a row.
    let built = match json::objects(text.trim_start_matches("---")) {
        Some(objects) => json::build(text, &objects, first_line),
        None => build(text, first_line),
    };
    let mut error = match built {
        Ok(Built { nodes, warnings }) => {
            warnings.into_iter().for_each(|warning| each(Parsed::Warning(warning)));
            return nodes.into_iter().for_each(|node| each(Parsed::Document(node, source)));
        }
        Err(error) => error,
    };
    // The parser notices what was never closed only after the last line.
    error.line = error.line.min(first_line + text.lines().count() as u32 - 1);
    if let Some(cause) = likely_cause(text, error.line - first_line) {
        error.cause = cause.into();
    }
    each(Parsed::Error(error));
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
