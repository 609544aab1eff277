//! Finding files, and decoding their text.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

type Entry = Result<PathBuf, (PathBuf, io::Error)>;

/// `path` itself, or the YAML and JSON files below it, by name. Hidden ones are left out, which
/// covers `.git` and the inner folders of a ConfigMap mount.
pub fn files(path: &Path) -> Vec<Entry> {
    let mut found = Vec::new();
    if !path.is_dir() {
        found.push(Ok(path.into()));
    } else if let Err(error) = visit(path, &mut HashSet::new(), &mut found) {
        found.push(Err((path.into(), error)));
    }
    found
}

fn visit(folder: &Path, seen: &mut HashSet<PathBuf>, found: &mut Vec<Entry>) -> io::Result<()> {
    // A symlink may lead back up.
    if !seen.insert(folder.canonicalize()?) {
        return Ok(());
    }
    let mut paths = fs::read_dir(folder)?
        .map(|entry| Ok(entry?.path()))
        .collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| {
        path.file_name()
            .is_some_and(|name| !name.as_encoded_bytes().starts_with(b"."))
    });
    paths.sort();
    for path in paths {
        let extension = path.extension().unwrap_or_default();
        if path.is_dir() {
            if let Err(error) = visit(&path, seen, found) {
                found.push(Err((path, error)));
            }
        } else if ["yaml", "yml", "json"]
            .iter()
            .any(|known| extension.eq_ignore_ascii_case(known))
        {
            found.push(Ok(path));
        }
    }
    Ok(())
}

/// The text of a file or of `-`: UTF-8, or UTF-16 as PowerShell writes it.
pub fn text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    if path == Path::new("-") {
        io::Read::read_to_end(&mut io::stdin(), &mut bytes)?;
    } else {
        bytes = fs::read(path)?;
    }
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let (pairs, rest) = bytes.as_chunks();
        let text = String::from_utf16(&pairs.iter().copied().map(unit).collect::<Vec<_>>()).ok();
        text.filter(|_| rest.is_empty())
            .ok_or_else(|| io::Error::other("it starts as UTF-16, but is broken"))
    };
    match bytes[..] {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(u16::from_be_bytes),
        _ => String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            io::Error::other(format!(
                "line {} is not UTF-8; save the file as UTF-8",
                valid.split(|&b| b == b'\n').count()
            ))
        }),
    }
}
