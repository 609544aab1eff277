//! YAML and JSON text to trees that know their lines.
//!
//! Built on a YAML parser's events, since no loader gives all of kubectl's scalars and merge keys,
//! the line of each field, and a limit on aliases.

use std::collections::{HashMap, HashSet};

use admitd_webhooks::admission::review::MAX_DEPTH;
use admitd_webhooks::k8s::text::Quoted;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use granit_parser::{Event, Parser, ScalarStyle, ScanError, Span, Tag};
use serde_json::Value;

use super::scalar;

pub const TEMPLATE: &str = "this looks like an unrendered template; pipe in the output of `helm template`";

/// How many bytes anchors and aliases may copy: this, and ten times the document's own size.
const COPY_ALLOWANCE: usize = 1 << 20;
/// About what a node takes in memory, its text aside.
const NODE_WEIGHT: usize = 32;

#[derive(Clone)]
pub struct Node {
    /// For a map's entry, that of its key.
    pub line: u32,
    pub content: Content,
}

#[derive(Clone)]
pub enum Content {
    Scalar(Value),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

pub struct Error {
    pub line: u32,
    pub cause: String,
}

impl Node {
    pub fn is_null(&self) -> bool {
        matches!(self.content, Content::Scalar(Value::Null))
    }

    fn text(&self, key: &str) -> Option<&str> {
        let Content::Map(entries) = &self.content else {
            return None;
        };
        match &entries.iter().find(|(name, _)| name == key)?.1.content {
            Content::Scalar(value) => value.as_str(),
            _ => None,
        }
    }

    /// The objects in a `List`; anything else is its own only item.
    pub fn into_list_items(mut self) -> Vec<Self> {
        let Some(kind) = self.text("kind").and_then(|kind| kind.strip_suffix("List")) else {
            return vec![self];
        };
        // The API server leaves these out of the items of a list such as a PodList.
        let inherited = [
            ("kind", kind),
            ("apiVersion", self.text("apiVersion").unwrap_or_default()),
        ];
        let inherited = inherited.map(|(key, value)| (key, Value::from(value)));
        let Content::Map(entries) = &mut self.content else {
            return vec![self];
        };
        let Some((_, items)) = entries.iter_mut().find(|(key, _)| key == "items") else {
            return vec![self];
        };
        let mut items = match &mut items.content {
            Content::List(items) => std::mem::take(items),
            Content::Scalar(Value::Null) => Vec::new(),
            _ => return vec![self],
        };
        for item in items
            .iter_mut()
            .filter(|item| item.text("kind").is_none() && inherited[0].1 != "")
        {
            if let (line, Content::Map(entries)) = (item.line, &mut item.content) {
                entries.extend(inherited.clone().map(|(key, v)| {
                    (
                        key.into(),
                        Self {
                            line,
                            content: Content::Scalar(v),
                        },
                    )
                }));
            }
        }
        items.into_iter().flat_map(Self::into_list_items).collect()
    }

    /// Its weight in bytes, and its depth.
    fn measure(&self) -> (usize, usize) {
        let add = |(weight, depth): (usize, usize), (key, child): (usize, &Node)| {
            let (below, deep) = child.measure();
            (weight + key + below, depth.max(deep + 1))
        };
        match &self.content {
            Content::Scalar(value) => (NODE_WEIGHT + value.as_str().map_or(0, str::len), 0),
            Content::List(items) => items.iter().map(|item| (0, item)).fold((NODE_WEIGHT, 1), add),
            Content::Map(entries) => entries
                .iter()
                .map(|(key, node)| (key.len(), node))
                .fold((NODE_WEIGHT, 1), add),
        }
    }
}

/// Parses each document on its own, so that a broken one does not hide those after it.
pub fn documents(text: &str, each: &mut dyn FnMut(Result<Node, Error>)) {
    let (mut start, mut first_line, mut end, mut has_content) = (0, 1, 0, false);
    for (number, line) in (1..).zip(text.split_inclusive('\n')) {
        // Joining files with `cat` leaves a BOM at the start of each.
        let bare = line.trim_start_matches('\u{feff}');
        let is_marker = bare
            .strip_prefix("---")
            .is_some_and(|rest| rest.starts_with(char::is_whitespace) || rest.is_empty());
        if is_marker && has_content {
            parse(&text[start..end], first_line, each);
            (start, first_line) = (end, number);
        }
        has_content |= !(bare.trim_start().is_empty() || bare.trim_start().starts_with('#') || bare.starts_with('%'));
        end += line.len();
    }
    parse(&text[start..], first_line, each);
}

fn parse(text: &str, first_line: u32, each: &mut dyn FnMut(Result<Node, Error>)) {
    let without_marks = text
        .contains('\u{feff}')
        .then(|| text.trim_start_matches('\u{feff}').replace("\n\u{feff}", "\n"));
    let text = without_marks.as_deref().unwrap_or(text);
    let mut builder = Builder {
        events: Parser::new_from_str(text),
        first_line,
        anchors: HashMap::new(),
        allowance: COPY_ALLOWANCE + 10 * text.len(),
    };
    match builder.all() {
        Ok(nodes) => nodes.into_iter().for_each(|node| each(Ok(node))),
        Err(mut error) => {
            if let Some(objects) = json_stream(text, first_line) {
                return objects.into_iter().for_each(|(object, line)| parse(object, line, each));
            }
            let is_action = |line: &&str| line.contains("{{") && !line.trim_start().starts_with('#');
            let at = (error.line - first_line) as usize;
            if text
                .lines()
                .skip(at.saturating_sub(1))
                .take(2)
                .any(|line| is_action(&line))
            {
                error.cause = TEMPLATE.into();
            }
            each(Err(error));
        }
    }
}

/// The objects of `text`, with their first lines, if it is several JSON objects in a row, as from `jq`.
fn json_stream(text: &str, first_line: u32) -> Option<Vec<(&str, u32)>> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<serde::de::IgnoredAny>();
    let (mut objects, mut start, mut line) = (Vec::new(), 0, first_line);
    while let Some(parsed) = stream.next() {
        let object = parsed
            .ok()
            .map(|_| &text[start..stream.byte_offset()])
            .filter(|object| object.ends_with('}'))?;
        objects.push((object, line));
        (start, line) = (stream.byte_offset(), line + object.matches('\n').count() as u32);
    }
    (objects.len() > 1).then_some(objects)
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

    fn next(&mut self) -> Result<(Event<'a>, u32), Error> {
        let first_line = self.first_line;
        let line = |within: usize| first_line.saturating_add(within.saturating_sub(1).try_into().unwrap_or(u32::MAX));
        match self.events.find(|event| !matches!(event, Ok((Event::Comment(..), _)))) {
            Some(Ok((event, span))) => Ok((event, line(span.start.line()))),
            Some(Err(error)) => fail(line(error.marker().line()), format!("broken YAML: {}", error.info())),
            None => Ok((Event::StreamEnd, first_line)),
        }
    }

    fn node(&mut self, event: Event<'a>, line: u32, depth: usize) -> Result<Node, Error> {
        let (content, anchor) = match event {
            _ if depth > MAX_DEPTH => return fail(line, format!("it nests deeper than {MAX_DEPTH} levels")),
            Event::Scalar(text, style, anchor, tag) => {
                (Content::Scalar(resolve(&text, style, tag.as_deref(), line)?), anchor)
            }
            Event::SequenceStart(_, anchor, _) => (self.list(depth)?, anchor),
            Event::MappingStart(_, anchor, _) => (self.map(depth)?, anchor),
            Event::Alias(anchor) => {
                let Some(target) = self.anchors.get(&anchor) else {
                    return fail(line, "an alias refers to itself");
                };
                let measured = target.measure();
                self.charge_copy(measured, line, depth)?;
                (self.anchors[&anchor].content.clone(), 0)
            }
            _ => return fail(line, "broken YAML: a value is missing"),
        };
        let node = Node { line, content };
        if anchor != 0 {
            self.charge_copy(node.measure(), line, depth)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn charge_copy(&mut self, (weight, height): (usize, usize), line: u32, depth: usize) -> Result<(), Error> {
        match self
            .allowance
            .checked_sub(weight)
            .filter(|_| depth + height <= MAX_DEPTH)
        {
            Some(left) => self.allowance = left,
            None => return fail(line, "its aliases expand too far"),
        }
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
        let (mut entries, mut written) = (Vec::new(), HashSet::new());
        loop {
            let (event, line) = self.next()?;
            let is_merge = matches!(&event, Event::Scalar(text, ScalarStyle::Plain, ..) if text == "<<");
            let key = match event {
                Event::MappingEnd => return Ok(Content::Map(entries)),
                event => match self.node(event, line, depth + 1)?.content {
                    Content::Scalar(Value::String(key)) => key,
                    Content::Scalar(other) if !other.is_null() => other.to_string(),
                    _ => return fail(line, "a key must be a string"),
                },
            };
            let (event, value_line) = self.next()?;
            let content = self.node(event, value_line, depth + 1)?.content;
            match content {
                Content::Map(merged) if is_merge => entries.extend(merged),
                Content::List(maps) if is_merge => {
                    for map in maps.into_iter().rev() {
                        let Content::Map(merged) = map.content else {
                            return fail(line, "`<<` takes only maps");
                        };
                        entries.extend(merged);
                    }
                }
                _ if is_merge => return fail(line, "`<<` takes only maps"),
                _ if !written.insert(key.clone()) => return fail(line, format!("duplicate key {}", Quoted(&key))),
                content => entries.push((key, Node { line, content })),
            }
        }
    }
}

fn resolve(text: &str, style: ScalarStyle, tag: Option<&Tag>, line: u32) -> Result<Value, Error> {
    let resolved = match tag.map(Tag::core_suffix) {
        None if style == ScalarStyle::Plain => scalar::plain(text),
        Some(Some("int" | "float" | "bool" | "null")) => scalar::plain(text),
        _ if tag.is_some_and(|tag| tag.suffix() == "binary") => {
            let bytes = BASE64_STANDARD.decode(text.split_whitespace().collect::<String>());
            bytes.ok().map(|bytes| String::from_utf8_lossy(&bytes).into())
        }
        _ => Some(text.into()),
    };
    resolved.map_or_else(|| fail(line, "this value cannot be written as JSON; quote it"), Ok)
}
