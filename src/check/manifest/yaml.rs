//! YAML and JSON text to trees that know their lines.
//!
//! Built on a YAML parser's events, since no loader gives all of kubectl's scalars and merge keys,
//! the line of each field, and a limit on aliases.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use admitd_webhooks::admission::review::MAX_DEPTH;
use admitd_webhooks::k8s::text::Quoted;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use granit_parser::{Event, Parser, ScalarStyle, ScanError, Span, Tag};
use serde_json::Value;

use super::node::{Content, Node, Size};
use super::scalar;

pub const TEMPLATE: &str = "this looks like an unrendered template; pipe in the output of `helm template`";

/// How many bytes anchors and aliases may copy: this, and ten times the document's own size.
const COPY_ALLOWANCE: usize = 1 << 20;
/// The parser's id for a node without an anchor.
const NO_ANCHOR: usize = 0;

pub struct Error {
    pub line: u32,
    pub cause: String,
}

/// A part of a file.
struct Chunk<'a> {
    text: &'a str,
    first_line: u32,
}

/// Parses each document on its own, so that a broken one does not hide those after it.
pub fn documents(text: &str, each: &mut dyn FnMut(Result<Node, Error>)) {
    let mut start = 0;
    let mut end = 0;
    let mut first_line = 1;
    let mut has_content = false;
    for (number, line) in (1..).zip(text.split_inclusive('\n')) {
        // Joining files with `cat` leaves a BOM at the start of each.
        let bare = line.trim_start_matches('\u{feff}');
        if has_content && is_document_marker(bare) {
            parse(&text[start..end], first_line, each);
            start = end;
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

fn parse(text: &str, first_line: u32, each: &mut dyn FnMut(Result<Node, Error>)) {
    let text = without_boms(text);
    let mut builder = Builder {
        events: Parser::new_from_str(&text),
        first_line,
        anchors: HashMap::new(),
        allowance: COPY_ALLOWANCE + 10 * text.len(),
    };
    let mut error = match builder.all() {
        Ok(nodes) => {
            for node in nodes {
                each(Ok(node));
            }
            return;
        }
        Err(error) => error,
    };
    if let Some(objects) = json_stream(&text, first_line) {
        for object in objects {
            parse(object.text, object.first_line, each);
        }
        return;
    }
    if has_template_action_at(&text, error.line - first_line) {
        error.cause = TEMPLATE.into();
    }
    each(Err(error));
}

fn without_boms(text: &str) -> Cow<'_, str> {
    let text = text.trim_start_matches('\u{feff}');
    if text.contains('\u{feff}') {
        text.replace("\n\u{feff}", "\n").into()
    } else {
        text.into()
    }
}

/// The parser may notice a line late, so this also looks at the one before `line_index`.
fn has_template_action_at(text: &str, line_index: u32) -> bool {
    let mut lines = text.lines().skip(line_index.saturating_sub(1) as usize).take(2);
    lines.any(|line| line.contains("{{") && !is_comment(line))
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

struct Builder<I> {
    events: I,
    first_line: u32,
    anchors: HashMap<usize, Node>,
    allowance: usize,
}

fn fail<T>(line: u32, cause: impl Into<String>) -> Result<T, Error> {
    Err(Error {
        line,
        cause: cause.into(),
    })
}

impl<'a, I: Iterator<Item = Result<(Event<'a>, Span), ScanError>>> Builder<I> {
    fn all(&mut self) -> Result<Vec<Node>, Error> {
        let mut nodes = Vec::new();
        loop {
            match self.next()? {
                (Event::StreamEnd, _) => return Ok(nodes),
                (Event::StreamStart | Event::DocumentStart(..) | Event::DocumentEnd, _) => {}
                (event, line) => nodes.push(self.node(event, line, 0)?),
            }
        }
    }

    /// The next event that is no comment, and its line.
    fn next(&mut self) -> Result<(Event<'a>, u32), Error> {
        loop {
            match self.events.next() {
                Some(Ok((Event::Comment(..), _))) => {}
                Some(Ok((event, span))) => return Ok((event, self.line_in_file(span.start.line()))),
                Some(Err(error)) => {
                    let line = self.line_in_file(error.marker().line());
                    return fail(line, format!("broken YAML: {}", error.info()));
                }
                None => return Ok((Event::StreamEnd, self.first_line)),
            }
        }
    }

    fn line_in_file(&self, line_in_document: usize) -> u32 {
        let offset = u32::try_from(line_in_document.saturating_sub(1)).unwrap_or(u32::MAX);
        self.first_line.saturating_add(offset)
    }

    fn node(&mut self, event: Event<'a>, line: u32, depth: usize) -> Result<Node, Error> {
        if depth > MAX_DEPTH {
            return fail(line, format!("it nests deeper than {MAX_DEPTH} levels"));
        }
        let (content, anchor) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                let Some(value) = resolve(&text, style, tag.as_deref()) else {
                    return fail(line, "this value cannot be written as JSON; quote it");
                };
                (Content::Scalar(value), anchor)
            }
            Event::SequenceStart(_, anchor, _) => (self.list(depth)?, anchor),
            Event::MappingStart(_, anchor, _) => (self.map(depth)?, anchor),
            Event::Alias(anchor) => (self.alias(anchor, line, depth)?, NO_ANCHOR),
            _ => return fail(line, "broken YAML: a value is missing"),
        };
        let node = Node { line, content };
        if anchor != NO_ANCHOR {
            self.charge_copy(node.size(), line, depth)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn alias(&mut self, anchor: usize, line: u32, depth: usize) -> Result<Content, Error> {
        let Some(target) = self.anchors.get(&anchor) else {
            return fail(line, "an alias refers to itself");
        };
        self.charge_copy(target.size(), line, depth)?;
        Ok(self.anchors[&anchor].content.clone())
    }

    fn charge_copy(&mut self, size: Size, line: u32, depth: usize) -> Result<(), Error> {
        if size.bytes > self.allowance || depth + size.depth > MAX_DEPTH {
            return fail(line, "its aliases expand too far");
        }
        self.allowance -= size.bytes;
        Ok(())
    }

    fn list(&mut self, depth: usize) -> Result<Content, Error> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd, _) => return Ok(Content::List(items)),
                (event, line) => items.push(self.node(event, line, depth + 1)?),
            }
        }
    }

    /// Later entries win over earlier ones, so a `<<` overrides the keys above it, as in kubectl.
    fn map(&mut self, depth: usize) -> Result<Content, Error> {
        let mut entries = Vec::new();
        let mut written = HashSet::new();
        loop {
            let (event, line) = self.next()?;
            if matches!(event, Event::MappingEnd) {
                return Ok(Content::Map(entries));
            }
            let is_merge = matches!(&event, Event::Scalar(text, ScalarStyle::Plain, ..) if text == "<<");
            let key = match self.node(event, line, depth + 1)?.content {
                Content::Scalar(Value::String(key)) => key,
                Content::Scalar(other) if !other.is_null() => other.to_string(),
                _ => return fail(line, "a key must be a string"),
            };
            let (event, value_line) = self.next()?;
            let content = self.node(event, value_line, depth + 1)?.content;
            if is_merge {
                entries.extend(merged_entries(content, line)?);
            } else if written.insert(key.clone()) {
                entries.push((key, Node { line, content }));
            } else {
                return fail(line, format!("duplicate key {}", Quoted(&key)));
            }
        }
    }
}

/// The entries that a `<<` brings in. Of several maps the first wins, so it comes last.
fn merged_entries(content: Content, line: u32) -> Result<Vec<(String, Node)>, Error> {
    let maps = match content {
        Content::List(items) => items.into_iter().map(|item| item.content).collect(),
        single => vec![single],
    };
    let mut merged = Vec::new();
    for map in maps.into_iter().rev() {
        let Content::Map(entries) = map else {
            return fail(line, "`<<` takes only maps");
        };
        merged.extend(entries);
    }
    Ok(merged)
}

/// The value of a scalar, if JSON has one for it.
fn resolve(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Option<Value> {
    let Some(tag) = tag else {
        if style == ScalarStyle::Plain {
            return scalar::plain(text);
        }
        return Some(text.into());
    };
    if matches!(tag.core_suffix(), Some("int" | "float" | "bool" | "null")) {
        return scalar::plain(text);
    }
    if tag.suffix() == "binary" {
        let base64: String = text.split_whitespace().collect();
        let bytes = BASE64_STANDARD.decode(base64).ok()?;
        return Some(String::from_utf8_lossy(&bytes).into());
    }
    Some(text.into())
}
