//! A document, and the places in its file that messages point at.

use std::fmt;
use std::sync::Arc;

use admitd_core::k8s::text::one_line;
use serde_json::Value;

use super::lines::Lines;
use super::node::{Content, Node};

/// A place in a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub file: Arc<str>,
    /// From 1; 0 stands for the file as a whole.
    pub line: u32,
}

impl Place {
    pub fn whole(file: impl Into<Arc<str>>) -> Self {
        Self {
            file: file.into(),
            line: 0,
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&one_line(&self.file))?;
        if self.line > 0 {
            write!(f, ":{}", self.line)?;
        }
        Ok(())
    }
}

/// Why a file, or one of its documents, cannot be read; or what is doubtful about it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{place}: {}", one_line(cause))]
pub struct Fault {
    pub place: Place,
    pub cause: String,
}

/// The file of a document, and the lines of its fields.
#[derive(Clone)]
pub struct Origin {
    pub file: Arc<str>,
    lines: Lines,
    /// The template that Helm made it from, and the line that says so.
    source: Option<Box<Place>>,
}

impl Origin {
    /// Where the field at `path` is, or else its nearest parent.
    pub fn place(&self, path: &str) -> Place {
        Place {
            file: self.file.clone(),
            line: self.lines.of(path),
        }
    }

    /// `place` in the template that the document was rendered from, if any. Its line is a guess.
    pub fn in_source(&self, place: &Place) -> Place {
        match &self.source {
            Some(source) => Place {
                file: source.file.clone(),
                line: place.line.saturating_sub(source.line),
            },
            None => place.clone(),
        }
    }

    /// The same, for paths that start from the field `top`.
    pub fn below(mut self, top: &'static str) -> Self {
        self.lines.top = top;
        self
    }
}

/// One YAML or JSON document.
pub struct Document {
    pub value: Value,
    pub origin: Origin,
}

impl Document {
    pub(super) fn new(file: Arc<str>, node: Node, source: Option<Place>) -> Self {
        let (value, lines) = Lines::split(node);
        let origin = Origin {
            file,
            lines,
            source: source.map(Box::new),
        };
        Self { value, origin }
    }

    /// A document whose faults name only its file.
    pub(super) fn without_lines(file: Arc<str>, value: Value) -> Self {
        let content = Content::Scalar(value);
        Self::new(file, Node { line: 0, content }, None)
    }

    pub fn fault(&self, path: &str, cause: impl Into<String>) -> Fault {
        Fault {
            place: self.origin.place(path),
            cause: cause.into(),
        }
    }
}
