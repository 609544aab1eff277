//! Reading Kubernetes manifests from files as people save them, and as kubectl reads them.

mod kinds;
mod lines;
mod scalar;
mod walk;
mod yaml;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use admitd_webhooks::k8s::json::get_str;
use admitd_webhooks::k8s::text::one_line;
use serde_json::Value;

pub use kinds::Kinds;
pub use lines::Lines;

/// A place in a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub file: Arc<str>,
    /// From 1; 0 stands for the file as a whole.
    pub line: u32,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&one_line(&self.file))?;
        if self.line == 0 {
            Ok(())
        } else {
            write!(f, ":{}", self.line)
        }
    }
}

/// Why a file, or one of its documents, cannot be read.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{place}: {}", one_line(cause))]
pub struct Fault {
    pub place: Place,
    pub cause: String,
}

/// One YAML or JSON document.
pub struct Document {
    pub file: Arc<str>,
    pub value: Value,
    pub lines: Lines,
}

impl Document {
    /// Where the field at `path` is, or else its nearest parent.
    pub fn place(&self, path: &str) -> Place {
        Place {
            file: self.file.clone(),
            line: self.lines.of(path),
        }
    }

    pub fn fault(&self, path: &str, cause: impl Into<String>) -> Fault {
        Fault {
            place: self.place(path),
            cause: cause.into(),
        }
    }
}

/// What reading turns up.
pub enum Found {
    /// A map with `apiVersion` and `kind`.
    Manifest(Document),
    /// A file in a folder that is something else, such as a chart's values.
    Skipped,
    Fault(Fault),
}

/// Reads files, folders and `-`. A fault in one document does not stop the others.
pub fn read_all(paths: &[PathBuf], found: &mut dyn FnMut(Found)) {
    for path in paths {
        let in_folder = path.is_dir();
        for file in walk::files(path) {
            match file {
                Ok(file) => read_manifests(&file, in_folder, found),
                Err((path, error)) => found(Found::Fault(unreadable(&path, &error))),
            }
        }
    }
}

/// The documents of one file, empty ones aside.
pub fn read_documents(path: &Path, each: &mut dyn FnMut(Result<Document, Fault>)) {
    let file = display_name(path);
    let text = match walk::text(path) {
        Ok(text) => text,
        Err(error) => return each(Err(unreadable(path, &error))),
    };
    yaml::documents(&text, &mut |parsed| match parsed {
        Ok(node) => {
            let mut emit = |node: yaml::Node| {
                let (value, lines) = Lines::split(node);
                each(Ok(Document {
                    file: file.clone(),
                    value,
                    lines,
                }));
            };
            node.into_list_items()
                .into_iter()
                .filter(|node| !node.is_null())
                .for_each(&mut emit);
        }
        Err(error) => each(Err(Fault {
            place: Place {
                file: file.clone(),
                line: error.line,
            },
            cause: error.cause,
        })),
    });
}

fn read_manifests(path: &Path, in_folder: bool, found: &mut dyn FnMut(Found)) {
    let (mut skipped, mut other) = (false, false);
    read_documents(
        path,
        &mut |document| match document.and_then(|document| manifest(document, in_folder)).transpose() {
            None => skipped = true,
            Some(outcome) => {
                other = true;
                found(outcome.map_or_else(Found::Fault, Found::Manifest));
            }
        },
    );
    if skipped && !other {
        found(Found::Skipped);
    }
}

fn manifest(document: Document, in_folder: bool) -> Result<Option<Document>, Fault> {
    let text = |path: &[&str]| get_str(&document.value, path);
    for field in ["name", "namespace"] {
        if text(&["metadata", field]).is_some_and(|value| value.contains("{{")) {
            return Err(document.fault(&format!("metadata.{field}"), yaml::TEMPLATE));
        }
    }
    let has_metadata = document.value.get("metadata").is_some();
    match (text(&["apiVersion"]), text(&["kind"])) {
        (Some(version), _) if version.starts_with("kustomize.config.k8s.io/") => Ok(None),
        (Some(_), Some(_)) => Ok(Some(document)),
        // Half a manifest is a mistake, wherever it is.
        (Some(_), None) if has_metadata => Err(document.fault("kind", "the manifest has no kind")),
        (None, Some(_)) if has_metadata => Err(document.fault("apiVersion", "the manifest has no apiVersion")),
        _ if in_folder || document.file.ends_with("kustomization.yaml") => Ok(None),
        _ => Err(document.fault("", "this is no manifest: it needs apiVersion and kind")),
    }
}

fn display_name(path: &Path) -> Arc<str> {
    if path == Path::new("-") {
        "stdin".into()
    } else {
        path.to_string_lossy().into()
    }
}

fn unreadable(path: &Path, error: &io::Error) -> Fault {
    Fault {
        place: Place {
            file: display_name(path),
            line: 0,
        },
        cause: error.to_string(),
    }
}
