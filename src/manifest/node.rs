//! A tree of YAML or JSON that knows its lines.

use serde_json::Value;

/// About what a node takes in memory, its text aside.
const NODE_BYTES: usize = 32;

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

pub struct Size {
    pub bytes: usize,
    pub depth: usize,
}

impl Size {
    fn add_child(&mut self, key: &str, child: &Node) {
        let child = child.size();
        self.bytes += key.len() + child.bytes;
        self.depth = self.depth.max(child.depth + 1);
    }
}

impl Node {
    pub fn is_null(&self) -> bool {
        matches!(self.content, Content::Scalar(Value::Null))
    }

    /// The objects in a `List`; anything else is its own only item.
    pub fn into_list_items(mut self) -> Vec<Self> {
        let list_kind = self.get_str("kind").unwrap_or_default();
        let Some(item_kind) = list_kind.strip_suffix("List").map(String::from) else {
            return vec![self];
        };
        let Some(items) = self.take_items() else {
            return vec![self];
        };
        let api_version = self.get_str("apiVersion").unwrap_or_default();
        let mut objects = Vec::new();
        for mut item in items {
            // The API server leaves these out of the items of a list such as a PodList.
            if !item_kind.is_empty() && item.get_str("kind").is_none() {
                item.push_str("kind", &item_kind);
                item.push_str("apiVersion", api_version);
            }
            objects.extend(item.into_list_items());
        }
        objects
    }

    pub fn size(&self) -> Size {
        let mut size = Size {
            bytes: NODE_BYTES,
            depth: 1,
        };
        match &self.content {
            Content::Scalar(value) => {
                size.bytes += value.as_str().map_or(0, str::len);
                size.depth = 0;
            }
            Content::List(items) => {
                for item in items {
                    size.add_child("", item);
                }
            }
            Content::Map(entries) => {
                for (key, child) in entries {
                    size.add_child(key, child);
                }
            }
        }
        size
    }

    fn get_str(&self, key: &str) -> Option<&str> {
        let Content::Map(entries) = &self.content else {
            return None;
        };
        let (_, child) = entries.iter().rfind(|(name, _)| name == key)?;
        match &child.content {
            Content::Scalar(value) => value.as_str(),
            _ => None,
        }
    }

    fn push_str(&mut self, key: &str, text: &str) {
        if let Content::Map(entries) = &mut self.content {
            let child = Self {
                line: self.line,
                content: Content::Scalar(text.into()),
            };
            entries.push((key.into(), child));
        }
    }

    fn take_items(&mut self) -> Option<Vec<Self>> {
        let Content::Map(entries) = &mut self.content else {
            return None;
        };
        let (_, items) = entries.iter_mut().rfind(|(key, _)| key == "items")?;
        match &mut items.content {
            Content::List(items) => Some(std::mem::take(items)),
            Content::Scalar(Value::Null) => Some(Vec::new()),
            _ => None,
        }
    }
}
