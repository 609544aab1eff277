//! Reading Kubernetes manifests from files as people save them, and as kubectl reads them.

mod document;
mod kinds;
mod lines;
mod node;
mod scalar;
mod walk;
mod yaml;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use admitd_webhooks::k8s::json::get_str;

pub use document::{Document, Fault, Origin, Place};
pub use kinds::Kinds;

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
            for item in node.into_list_items() {
                if !item.is_null() {
                    each(Ok(Document::new(file.clone(), item)));
                }
            }
        }
        Err(yaml::Error { line, cause }) => {
            let file = file.clone();
            let place = Place { file, line };
            each(Err(Fault { place, cause }));
        }
    });
}

/// A file counts as skipped only if all its documents are.
fn read_manifests(path: &Path, in_folder: bool, found: &mut dyn FnMut(Found)) {
    let mut has_skipped = false;
    let mut has_others = false;
    read_documents(path, &mut |document| {
        let result = match document {
            Ok(document) => classify(document, in_folder),
            Err(fault) => Found::Fault(fault),
        };
        if matches!(result, Found::Skipped) {
            has_skipped = true;
        } else {
            has_others = true;
            found(result);
        }
    });
    if has_skipped && !has_others {
        found(Found::Skipped);
    }
}

fn classify(document: Document, in_folder: bool) -> Found {
    let fault = |path: &str, cause: &str| Found::Fault(document.fault(path, cause));
    for field in ["name", "namespace"] {
        let value = get_str(&document.value, &["metadata", field]).unwrap_or_default();
        if value.contains("{{") {
            return fault(&format!("metadata.{field}"), yaml::TEMPLATE);
        }
    }
    let api_version = get_str(&document.value, &["apiVersion"]);
    if api_version.is_some_and(|version| version.starts_with("kustomize.config.k8s.io/")) {
        return Found::Skipped;
    }
    let has_api_version = api_version.is_some();
    let has_kind = get_str(&document.value, &["kind"]).is_some();
    if has_api_version && has_kind {
        return Found::Manifest(document);
    }
    // Half a manifest is a mistake, wherever it is.
    let has_metadata = document.value.get("metadata").is_some();
    if has_metadata && has_api_version {
        return fault("kind", "the manifest has no kind");
    }
    if has_metadata && has_kind {
        return fault("apiVersion", "the manifest has no apiVersion");
    }
    if in_folder || document.origin.file.ends_with("kustomization.yaml") {
        return Found::Skipped;
    }
    fault("", "this is no manifest: it needs apiVersion and kind")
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
        place: Place::whole(display_name(path)),
        cause: error.to_string(),
    }
}
