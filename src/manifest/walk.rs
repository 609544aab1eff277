//! Finding files, and decoding their text.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use walkdir::{DirEntry, WalkDir};

use super::package::Package;

pub enum Entry {
    File(PathBuf),
    /// It comes before the entries that are in it.
    Unrendered(Package),
    Unreadable(PathBuf, io::Error),
}

/// `path` itself, or the YAML and JSON files below it, by name. Hidden ones are left out, which
/// covers `.git` and the inner folders of a ConfigMap mount.
pub fn entries(path: &Path) -> Vec<Entry> {
    if !path.is_dir() {
        return vec![Entry::File(path.into())];
    }
    // Symlinks may lead to one folder twice, which would count its workloads twice.
    let mut folders = HashSet::new();
    let is_wanted = |entry: &DirEntry| {
        let is_hidden = entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".");
        !is_hidden && (!entry.file_type().is_dir() || folders.insert(entry.path().canonicalize().ok()))
    };
    let walk = WalkDir::new(path).follow_links(true).sort_by_file_name();
    let mut found = Vec::new();
    for entry in walk.into_iter().filter_entry(is_wanted) {
        found.extend(entry.map_or_else(unreadable, |entry| classify(&entry)));
    }
    found
}

fn classify(entry: &DirEntry) -> Option<Entry> {
    let path = entry.path();
    if entry.file_type().is_dir() {
        return Package::in_folder(path).map(Entry::Unrendered);
    }
    // Reading a pipe or a device might never end. One that is named by itself is read.
    is_yaml_or_json(path).then(|| match entry.file_type().is_file() {
        true => Entry::File(path.into()),
        false => Entry::Unreadable(path.into(), io::Error::other("it is no regular file")),
    })
}

/// A symlink that leads back up is no fault, and neither is a broken one that would not have been read.
fn unreadable(error: walkdir::Error) -> Option<Entry> {
    let path = error.path()?.to_owned();
    let matters = path.is_dir() || is_yaml_or_json(&path);
    Some(Entry::Unreadable(path, error.into_io_error().filter(|_| matters)?))
}

fn is_yaml_or_json(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    matches!(extension.to_str(), Some("yaml" | "yml" | "json"))
}

/// A file or `-` as UTF-8. It may be UTF-16 with a BOM, as PowerShell writes it.
pub fn open(path: &Path) -> io::Result<impl Read + use<>> {
    let input: Box<dyn Read> = match path == Path::new("-") {
        true => Box::new(io::stdin()),
        false => Box::new(File::open(path)?),
    };
    Ok(DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(input))
}

pub fn text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    open(path)?.read_to_end(&mut bytes)?;
    as_text(bytes)
}

pub fn as_text(bytes: Vec<u8>) -> io::Result<String> {
    String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = valid.split(|&byte| byte == b'\n').count();
        io::Error::other(format!("line {line} is not UTF-8; save the file as UTF-8"))
    })
}
