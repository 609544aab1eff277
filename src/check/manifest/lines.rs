//! The line of each field of a document, in eight bytes a field.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use admitd_webhooks::k8s::json::path_steps;
use serde_json::Value;

use super::yaml::{Content, Node};

/// Pairs of a field path's hash and its line. A collision would only misplace a message.
#[derive(Clone, Default)]
pub struct Lines {
    fields: Box<[(u32, u32)]>,
    /// The field that paths start from.
    top: &'static str,
}

const ROOT: u32 = 0;

fn child(parent: u32, step: &str) -> u32 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one((parent, step)) as u32
}

impl Lines {
    /// Separates a tree into its value and its lines.
    pub(super) fn split(node: Node) -> (Value, Self) {
        let mut lines = Vec::new();
        (
            value(node, ROOT, &mut lines),
            Self {
                fields: lines.into(),
                top: "",
            },
        )
    }

    /// The same lines, for paths that start from the field `top`.
    pub fn below(self, top: &'static str) -> Self {
        Self { top, ..self }
    }

    /// The line of the field at `path`, or else of its nearest parent.
    pub fn of(&self, path: &str) -> u32 {
        let line = |hash| {
            self.fields
                .iter()
                .rfind(|(field, _)| *field == hash)
                .map(|(_, line)| *line)
        };
        let hashes = path_steps(self.top).chain(path_steps(path)).scan(ROOT, |hash, step| {
            *hash = child(*hash, step);
            Some(*hash)
        });
        [ROOT].into_iter().chain(hashes).map_while(line).last().unwrap_or(0)
    }
}

fn value(node: Node, path: u32, lines: &mut Vec<(u32, u32)>) -> Value {
    lines.push((path, node.line));
    match node.content {
        Content::Scalar(scalar) => scalar,
        Content::List(items) => items
            .into_iter()
            .enumerate()
            .map(|(i, item)| value(item, child(path, &i.to_string()), lines))
            .collect(),
        Content::Map(entries) => {
            let entry = |(key, node): (String, Node)| {
                let hash = child(path, &key);
                (key, value(node, hash, lines))
            };
            Value::Object(entries.into_iter().map(entry).collect())
        }
    }
}
