//! JSON text to trees that know their lines.

use std::collections::HashSet;

use admitd_core::admission::review::MAX_DEPTH;
use admitd_core::k8s::text::Quoted;
use serde::de::{Deserializer as _, MapAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Deserializer, Value};

use super::builder::{Built, Error};
use super::node::{Content, Node};
use super::scalar;

/// The objects of `text`, if it is JSON: one object, or several in a row as from `jq`.
pub fn objects(text: &str) -> Option<Vec<&RawValue>> {
    let values = Deserializer::from_str(text).into_iter::<&RawValue>();
    let objects: Option<Vec<_>> = values
        .map(|value| value.ok().filter(|value| value.get().starts_with('{')))
        .collect();
    objects.filter(|objects| !objects.is_empty())
}

/// `objects` are parts of `text`, which starts at `first_line` of its file.
pub fn build(text: &str, objects: &[&RawValue], first_line: u32) -> Result<Built, Error> {
    let mut builder = Builder {
        rest: text,
        line: first_line,
        warnings: Vec::new(),
    };
    let nodes = objects
        .iter()
        .map(|object| builder.node(object, 0))
        .collect::<Result<_, _>>()?;
    Ok(Built {
        nodes,
        warnings: builder.warnings,
    })
}

/// It visits the values in the order of the text, and counts lines as it goes.
struct Builder<'a> {
    rest: &'a str,
    line: u32,
    warnings: Vec<Error>,
}

impl Builder<'_> {
    fn node(&mut self, value: &RawValue, depth: usize) -> Result<Node, Error> {
        let text = value.get();
        let (passed, rest) = self.rest.split_at(text.as_ptr().addr() - self.rest.as_ptr().addr());
        self.rest = rest;
        self.line += passed.matches('\n').count() as u32;
        let line = self.line;
        let fault = |cause| Error { line, cause };
        let broken = |error: serde_json::Error| fault(format!("broken JSON: {error}"));
        if depth > MAX_DEPTH {
            return Err(fault(format!("it nests deeper than {MAX_DEPTH} levels")));
        }
        let content = if text.starts_with('{') {
            self.map(
                Deserializer::from_str(text).deserialize_map(Entries).map_err(broken)?,
                depth,
            )?
        } else if text.starts_with('[') {
            let items: Vec<&RawValue> = serde_json::from_str(text).map_err(broken)?;
            Content::List(
                items
                    .iter()
                    .map(|item| self.node(item, depth + 1))
                    .collect::<Result<_, _>>()?,
            )
        } else if text.starts_with('"') {
            Content::Scalar(Value::String(serde_json::from_str(text).map_err(broken)?))
        } else {
            // To the API server, 1.0 is the whole number 1.
            Content::Scalar(scalar::plain(text).unwrap_or_default())
        };
        Ok(Node { line, content })
    }

    fn map(&mut self, written: Vec<(String, &RawValue)>, depth: usize) -> Result<Content, Error> {
        let mut keys = HashSet::new();
        let mut entries = Vec::new();
        for (key, value) in written {
            let node = self.node(value, depth + 1)?;
            if !keys.insert(key.clone()) {
                let cause = format!("duplicate key {}", Quoted(&key));
                self.warnings.push(Error { line: node.line, cause });
            }
            entries.push((key, node));
        }
        Ok(Content::Map(entries))
    }
}

/// Reads the entries of a map in their order, repeated keys included.
struct Entries;

impl<'a> Visitor<'a> for Entries {
    type Value = Vec<(String, &'a RawValue)>;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}
