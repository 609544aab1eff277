//! The line of each field of a document, in eight bytes a field.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use admitd_core::k8s::json::path_steps;
use serde_json::{Map, Value};

use super::node::{Content, Node};

/// The hash of the empty path.
const ROOT: u32 = 0;

#[derive(Clone)]
pub struct Lines {
    fields: Box<[Field]>,
    /// The field that paths start from.
    pub top: &'static str,
}

#[derive(Clone)]
struct Field {
    /// A collision would only misplace a message.
    path_hash: u32,
    line: u32,
}

impl Lines {
    /// Separates a tree into its value and its lines.
    pub fn split(node: Node) -> (Value, Self) {
        let mut fields = Vec::new();
        let value = into_value(node, ROOT, &mut fields);
        let lines = Self {
            fields: fields.into(),
            top: "",
        };
        (value, lines)
    }

    /// The line of the field at `path`, or else of its nearest parent.
    pub fn of(&self, path: &str) -> u32 {
        let mut path_hash = ROOT;
        let mut line = self.find(ROOT).unwrap_or(0);
        for step in path_steps(self.top).chain(path_steps(path)) {
            path_hash = child_hash(path_hash, step);
            match self.find(path_hash) {
                Some(found) => line = found,
                None => break,
            }
        }
        line
    }

    /// After a merge key a field may be there twice, and the last one counts.
    fn find(&self, path_hash: u32) -> Option<u32> {
        let field = self.fields.iter().rfind(|field| field.path_hash == path_hash)?;
        Some(field.line)
    }
}

fn child_hash(parent: u32, step: &str) -> u32 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one((parent, step)) as u32
}

fn into_value(node: Node, path_hash: u32, fields: &mut Vec<Field>) -> Value {
    fields.push(Field {
        path_hash,
        line: node.line,
    });
    match node.content {
        Content::Scalar(scalar) => scalar,
        Content::List(items) => {
            let mut list = Vec::with_capacity(items.len());
            for (index, item) in items.into_iter().enumerate() {
                list.push(into_value(item, child_hash(path_hash, &index.to_string()), fields));
            }
            Value::Array(list)
        }
        Content::Map(entries) => {
            let mut map = Map::new();
            for (key, child) in entries {
                let value = into_value(child, child_hash(path_hash, &key), fields);
                map.insert(key, value);
            }
            Value::Object(map)
        }
    }
}
