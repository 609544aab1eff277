//! Finding files, and decoding their text.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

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
    let mut found = Vec::new();
    if !path.is_dir() {
        found.push(Entry::File(path.into()));
    } else if let Err(error) = visit(path, &mut HashSet::new(), &mut found) {
        found.push(Entry::Unreadable(path.into(), error));
    }
    found
}

fn visit(folder: &Path, seen: &mut HashSet<PathBuf>, found: &mut Vec<Entry>) -> io::Result<()> {
    // A symlink may lead back up.
    if !seen.insert(folder.canonicalize()?) {
        return Ok(());
    }
    found.extend(Package::in_folder(folder).map(Entry::Unrendered));
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        if !is_hidden {
            paths.push(entry.path());
        }
    }
    paths.sort();
    for path in paths {
        if path.is_dir() {
            if let Err(error) = visit(&path, seen, found) {
                found.push(Entry::Unreadable(path, error));
            }
        } else if is_yaml_or_json(&path) {
            // Reading a pipe or a device might never end. One that is named by itself is read.
            let is_special = path.exists() && !path.is_file();
            found.push(if is_special {
                Entry::Unreadable(path, io::Error::other("it is no regular file"))
            } else {
                Entry::File(path)
            });
        }
    }
    Ok(())
}

fn is_yaml_or_json(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    matches!(extension.to_str(), Some("yaml" | "yml" | "json"))
}

/// The text of a file or of `-`: UTF-8, or UTF-16 as PowerShell writes it.
pub fn text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    if path == Path::new("-") {
        io::Read::read_to_end(&mut io::stdin(), &mut bytes)?;
    } else {
        bytes = fs::read(path)?;
    }
    match bytes[..] {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => decode_utf16(&bytes, u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => decode_utf16(&bytes, u16::from_be_bytes),
        _ => decode_utf8(bytes),
    }
}

fn decode_utf16(bytes: &[u8], to_code_unit: fn([u8; 2]) -> u16) -> io::Result<String> {
    let (pairs, odd_byte) = bytes.as_chunks();
    let code_units: Vec<u16> = pairs.iter().copied().map(to_code_unit).collect();
    match String::from_utf16(&code_units) {
        Ok(text) if odd_byte.is_empty() => Ok(text),
        _ => Err(io::Error::other("it starts as UTF-16, but is broken")),
    }
}

fn decode_utf8(bytes: Vec<u8>) -> io::Result<String> {
    String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = valid.split(|&byte| byte == b'\n').count();
        io::Error::other(format!("line {line} is not UTF-8; save the file as UTF-8"))
    })
}
