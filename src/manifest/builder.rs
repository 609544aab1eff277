//! A YAML parser's events to trees that know their lines.
//!
//! The parser is a port of libyaml, as kubectl's is. No loader gives all of kubectl's scalars and merge keys,
//! the line of each field, and a limit on aliases: `serde-saphyr` reads `1_0.50`, `12e2` and a `<<` after a key otherwise.

use std::collections::{HashMap, HashSet};
use std::io::{BufReader, Read};

use admitd_core::admission::review::MAX_DEPTH;
use admitd_core::k8s::text::Quoted;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use libyaml_safer::{EventData as Event, Parser, ScalarStyle};
use serde_json::Value;

use super::node::{Content, Node, Size};
use super::scalar;

/// How many bytes anchors and aliases may copy: this, and ten times the document's own size.
const COPY_ALLOWANCE: usize = 1 << 20;

pub struct Error {
    pub line: u32,
    pub cause: String,
}

/// The documents of a text, and what is doubtful in them.
pub struct Built {
    pub nodes: Vec<Node>,
    pub warnings: Vec<Error>,
}

pub fn build(text: &str, first_line: u32) -> Result<Built, Error> {
    let mut nodes = Vec::new();
    let mut builder = Builder::new(text.as_bytes(), first_line, text.len());
    while let Some(node) = builder.document()? {
        nodes.push(node);
    }
    let warnings = builder.warnings;
    Ok(Built { nodes, warnings })
}

/// Hands `each` the documents of `input`, and before a List the items that it had, without keeping any.
pub fn stream(input: impl Read, each: &mut dyn FnMut(Node)) -> Result<(), Error> {
    let mut builder = Builder::new(input, 1, 0);
    builder.each_item = Some(each);
    while let Some(node) = builder.document()? {
        builder.hand_on(node);
    }
    Ok(())
}

struct Builder<'a, R> {
    parser: Parser<BufReader<R>>,
    first_line: u32,
    anchors: HashMap<String, Node>,
    allowance: usize,
    warnings: Vec<Error>,
    /// Takes the entries of a top-level `items`, which then stays empty.
    each_item: Option<&'a mut dyn FnMut(Node)>,
}

fn fail<T>(line: u32, cause: impl Into<String>) -> Result<T, Error> {
    Err(Error {
        line,
        cause: cause.into(),
    })
}

impl<R: Read> Builder<'_, R> {
    fn new(input: R, first_line: u32, bytes: usize) -> Self {
        let mut parser = Parser::new();
        // It keeps four bytes for each character of what it is given at a time.
        parser.set_input(BufReader::new(input));
        Self {
            parser,
            first_line,
            anchors: HashMap::new(),
            allowance: COPY_ALLOWANCE + 10 * bytes,
            warnings: Vec::new(),
            each_item: None,
        }
    }

    /// The next document; `None` at the end.
    fn document(&mut self) -> Result<Option<Node>, Error> {
        loop {
            match self.next()? {
                (Event::StreamEnd, _) => return Ok(None),
                (Event::StreamStart { .. } | Event::DocumentStart { .. } | Event::DocumentEnd { .. }, _) => {}
                (event, line) => return self.node(event, line, 0).map(Some),
            }
        }
    }

    fn hand_on(&mut self, node: Node) {
        if let Some(each) = &mut self.each_item {
            each(node);
        }
    }

    /// The next event, and its line.
    fn next(&mut self) -> Result<(Event, u32), Error> {
        let first_line = self.first_line;
        let line_in_file = |line: u64| first_line.saturating_add(line.try_into().unwrap_or(u32::MAX));
        match self.parser.parse() {
            Ok(event) => Ok((event.data, line_in_file(event.start_mark.line))),
            Err(error) => {
                let line = line_in_file(error.problem_mark().map_or(0, |mark| mark.line));
                fail(line, format!("broken YAML: {}", error.problem()))
            }
        }
    }

    fn node(&mut self, event: Event, line: u32, depth: usize) -> Result<Node, Error> {
        if depth > MAX_DEPTH {
            return fail(line, format!("it nests deeper than {MAX_DEPTH} levels"));
        }
        let (content, anchor) = match event {
            Event::Scalar {
                value,
                style,
                anchor,
                tag,
                ..
            } => {
                let Some(value) = resolve(value, style, tag.as_deref()) else {
                    return fail(line, "this value cannot be written as JSON; quote it");
                };
                (Content::Scalar(value), anchor)
            }
            Event::SequenceStart { anchor, .. } => (self.list(depth, false)?, anchor),
            Event::MappingStart { anchor, .. } => (self.map(depth)?, anchor),
            Event::Alias { anchor } => (self.alias(&anchor, line, depth)?, None),
            _ => return fail(line, "broken YAML: a value is missing"),
        };
        let node = Node { line, content };
        if let Some(anchor) = anchor {
            self.charge_copy(node.size(), line, depth)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn alias(&mut self, anchor: &str, line: u32, depth: usize) -> Result<Content, Error> {
        let Some(target) = self.anchors.get(anchor) else {
            return fail(
                line,
                format!("the alias {} refers to itself, or to no anchor", Quoted(anchor)),
            );
        };
        self.charge_copy(target.size(), line, depth)?;
        Ok(self.anchors[anchor].content.clone())
    }

    fn charge_copy(&mut self, size: Size, line: u32, depth: usize) -> Result<(), Error> {
        if size.bytes > self.allowance || depth + size.depth > MAX_DEPTH {
            return fail(line, "its aliases expand too far");
        }
        self.allowance -= size.bytes;
        Ok(())
    }

    fn list(&mut self, depth: usize, is_streamed: bool) -> Result<Content, Error> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd, _) => return Ok(Content::List(items)),
                (event, line) => match self.node(event, line, depth + 1)? {
                    item if is_streamed => self.hand_on(item),
                    item => items.push(item),
                },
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
            let is_merge = matches!(&event, Event::Scalar { value, style: ScalarStyle::Plain, .. } if value == "<<");
            let key = match self.node(event, line, depth + 1)?.content {
                Content::Scalar(Value::String(key)) => key,
                Content::Scalar(other) if !other.is_null() => other.to_string(),
                _ => return fail(line, "a key must be a string"),
            };
            let (event, value_line) = self.next()?;
            let is_streamed = depth == 0 && key == "items" && self.each_item.is_some();
            let content = match event {
                Event::SequenceStart { .. } if is_streamed => self.list(depth + 1, true)?,
                event => self.node(event, value_line, depth + 1)?.content,
            };
            if is_merge {
                entries.extend(merged_entries(content, line)?);
                continue;
            }
            if !written.insert(key.clone()) {
                let cause = format!("duplicate key {}", Quoted(&key));
                self.warnings.push(Error { line, cause });
            }
            entries.push((key, Node { line, content }));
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
fn resolve(text: String, style: ScalarStyle, tag: Option<&str>) -> Option<Value> {
    match tag.map(|tag| tag.trim_start_matches("tag:yaml.org,2002:")) {
        None if style == ScalarStyle::Plain => scalar::plain(&text),
        Some("int" | "float" | "bool" | "null") => scalar::plain(&text),
        Some("binary") => {
            let base64: String = text.split_whitespace().collect();
            let bytes = BASE64_STANDARD.decode(base64).ok()?;
            Some(String::from_utf8_lossy(&bytes).into())
        }
        _ => Some(text.into()),
    }
}
