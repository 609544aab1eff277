//! Reading Kubernetes manifests from files as people save them, and as kubectl reads them.

mod builder;
pub mod defaults;
mod document;
mod export;
pub mod identity;
mod json;
mod kinds;
mod lines;
mod node;
mod package;
mod scalar;
pub mod slips;
pub mod state;
pub mod subject;
mod walk;
mod yaml;

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use admitd_core::k8s::json::get_str;

pub use self::document::{Document, Fault, Origin, Place};
pub use self::export::read_exports;
pub use self::kinds::{Kinds, RestMapping};
use self::package::Package;
use self::walk::Entry;
use self::yaml::Parsed;

/// What reading turns up.
pub enum Found {
    /// A map with `apiVersion` and `kind`.
    Manifest(Document),
    /// A file in a folder that is something else, such as a chart's values.
    Skipped,
    /// Something that kubectl would let pass, but that may not be meant.
    Warning(Fault),
    Fault(Fault),
}

/// What is wrong or doubtful about the input, rather than about one object's verdict.
#[derive(Default)]
pub struct Findings {
    pub faults: Vec<Fault>,
    pub warnings: Vec<Fault>,
}

/// Reads files, folders and `-`. A fault in one document does not stop the others.
pub fn read_all(paths: &[PathBuf], found: &mut dyn FnMut(Found)) {
    for path in paths {
        for entry in walk::entries(path) {
            read_entry(entry, path.is_dir(), found);
        }
    }
}

/// The same, but kustomizations and charts are rendered, for `namespace`.
pub fn read_rendered(paths: &[PathBuf], namespace: &str, found: &mut dyn FnMut(Found)) {
    let mut releases = HashSet::new();
    for path in paths {
        let path = Package::folder_defined_by(path).unwrap_or(path);
        let entries = walk::entries(path);
        let as_package = |entry: &Entry| match entry {
            Entry::Unrendered(package) => Some(package.clone()),
            _ => None,
        };
        let packages: Vec<Package> = entries.iter().filter_map(as_package).collect();
        let parts = Package::parts_of_others(&packages);
        let rendered: Vec<PathBuf> = packages.iter().flat_map(Package::inputs).collect();
        for entry in entries {
            match entry {
                Entry::File(file) if packages.iter().any(|package| file.starts_with(&package.folder)) => {
                    if !file
                        .canonicalize()
                        .is_ok_and(|file| rendered.iter().any(|input| file.starts_with(input)))
                    {
                        warn_of_unread(&file, found);
                    }
                }
                Entry::Unrendered(package) if parts.contains(&package.folder) || package.is_library() => {}
                Entry::Unrendered(package) => {
                    let name = display_name(&package.folder);
                    match package.render(namespace, &mut releases) {
                        Ok(text) => read_manifests(name, &text, false, found),
                        Err(cause) => found(Found::Fault(Fault {
                            place: Place::whole(name),
                            cause,
                        })),
                    }
                }
                other => read_entry(other, path.is_dir(), found),
            }
        }
    }
}

/// Warns of a file that lies in a kustomization or a chart and takes no part in it, if it has manifests or values.
fn warn_of_unread(file: &Path, found: &mut dyn FnMut(Found)) {
    let mut has_manifest = false;
    read_entry(Entry::File(file.into()), true, &mut |read| {
        has_manifest |= matches!(read, Found::Manifest(_))
    });
    let has_values = file
        .file_name()
        .is_some_and(|name| name.to_string_lossy().starts_with("values"));
    let cause = match (has_manifest, has_values) {
        (true, _) => "it is not checked, since the kustomization or chart around it does not use it",
        (false, true) => "a chart is rendered only with its values.yaml; pipe `helm template --values` into check",
        (false, false) => return,
    };
    found(Found::Warning(Fault {
        place: Place::whole(display_name(file)),
        cause: cause.into(),
    }));
}

/// The YAML and JSON files in `path`, or itself.
pub fn files(path: &Path) -> Result<Vec<PathBuf>, Fault> {
    let file = |entry| match entry {
        Entry::File(file) => Some(Ok(file)),
        Entry::Unrendered(_) => None,
        Entry::Unreadable(path, error) => Some(Err(unreadable(&path, &error))),
    };
    walk::entries(path).into_iter().filter_map(file).collect()
}

/// The documents of one of admitd's own files, in which a repeated key is a mistake.
pub fn strict_documents(path: &Path) -> Result<Vec<Document>, Fault> {
    let text = walk::text(path).map_err(|error| unreadable(path, &error))?;
    strict_documents_in(&display_name(path), &text)
}

pub fn strict_documents_in(name: &str, text: &str) -> Result<Vec<Document>, Fault> {
    let mut documents = Vec::new();
    read_documents(name.into(), text, &mut |found| match found {
        Found::Manifest(document) => documents.push(Ok(document)),
        Found::Warning(fault) | Found::Fault(fault) => documents.push(Err(fault)),
        Found::Skipped => {}
    });
    documents.into_iter().collect()
}

/// The value of a YAML file that is built into the program.
pub fn built_in(text: &str) -> serde_json::Value {
    let documents = strict_documents_in("", text).unwrap_or_default();
    documents
        .into_iter()
        .next()
        .map(|document| document.value)
        .unwrap_or_default()
}

fn read_entry(entry: Entry, in_folder: bool, found: &mut dyn FnMut(Found)) {
    match entry {
        Entry::File(file) => match walk::text(&file) {
            Ok(text) => match emptiness(&display_name(&file), &text) {
                Some(warning) => found(Found::Warning(warning)),
                None => read_manifests(display_name(&file), &text, in_folder, found),
            },
            Err(error) => found(Found::Fault(unreadable(&file, &error))),
        },
        Entry::Unrendered(package) => found(Found::Warning(Fault {
            place: Place::whole(display_name(&package.folder)),
            cause: package.warning(),
        })),
        Entry::Unreadable(path, error) => found(Found::Fault(unreadable(&path, &error))),
    }
}

/// Every document that is not empty, whether it is a manifest or not.
fn read_documents(file: Arc<str>, text: &str, found: &mut dyn FnMut(Found)) {
    let place = |file: &Arc<str>, line| Place {
        file: file.clone(),
        line,
    };
    let fault = |builder::Error { line, cause }| Fault {
        place: place(&file, line),
        cause,
    };
    yaml::documents(text, &mut |parsed| match parsed {
        Parsed::Document(node, source) => {
            let source = source.map(|(name, line)| place(&name.into(), line));
            for item in node.into_list_items().into_iter().filter(|item| !item.is_null()) {
                found(Found::Manifest(Document::new(file.clone(), item, source.clone())));
            }
        }
        Parsed::Warning(warning) => found(Found::Warning(fault(warning))),
        Parsed::Error(error) => found(Found::Fault(fault(error))),
    });
}

/// A command that failed may have been meant to fill an empty file.
fn emptiness(file: &Arc<str>, text: &str) -> Option<Fault> {
    let says_nothing = |line: &str| line.is_empty() || line == "---" || line.starts_with('#');
    text.lines().map(str::trim).all(says_nothing).then(|| Fault {
        place: Place::whole(file.clone()),
        cause: "the file is empty, so whatever it should hold is missing".into(),
    })
}

/// A file counts as skipped only if all its documents are.
fn read_manifests(file: Arc<str>, text: &str, in_folder: bool, found: &mut dyn FnMut(Found)) {
    let mut has_skipped = false;
    let mut has_others = false;
    read_documents(file, text, &mut |read| {
        let result = match read {
            Found::Manifest(document) => classify(document, in_folder),
            Found::Warning(warning) => {
                let cause = format!("{}; the last one counts", warning.cause);
                return found(Found::Warning(Fault { cause, ..warning }));
            }
            other => other,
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
        return slips::empty_field(&document).map_or(Found::Manifest(document), Found::Fault);
    }
    let mut keys = document.value.as_object().into_iter().flat_map(|fields| fields.keys());
    if let Some(key) = keys.find(|key| *key != "apiVersion" && key.eq_ignore_ascii_case("apiVersion")) {
        return fault(key, &format!("write {key} as apiVersion, and kind in lower case"));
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
