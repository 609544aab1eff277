//! The key of the work queue.

use std::fmt;

/// What one pass looks after.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Unit {
    /// Tells apart the sorts of unit in a reconciler that has several.
    pub part: &'static str,
    pub namespace: String,
    pub name: String,
}

impl Unit {
    pub fn object(namespace: &str, name: &str) -> Self {
        Self {
            part: "",
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    pub fn namespace(namespace: &str) -> Self {
        Self::object(namespace, "")
    }

    pub fn in_part(self, part: &'static str) -> Self {
        Self { part, ..self }
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut segments = vec![self.part, &self.namespace, &self.name];
        segments.retain(|segment| !segment.is_empty());
        f.write_str(&segments.join("/"))
    }
}
