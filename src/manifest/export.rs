//! Reading what `kubectl get` has exported, which may be larger than the memory.

use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::walk::{self, Entry};
use super::{Document, Fault, Found, Place, builder, display_name, emptiness, read_entry, read_manifests, unreadable};

/// A file of up to this size is read like any other, with all that helps with files that people write.
const SMALL: usize = 8 << 20;

/// Like [`read_all`](super::read_all), but of a large file only one object is in memory at a time, and an empty one is a fault.
pub fn read_exports(paths: &[PathBuf], found: &mut dyn FnMut(Found)) {
    for path in paths {
        for entry in walk::entries(path) {
            match entry {
                Entry::File(file) => {
                    if let Err(fault) = read_file(&file, path.is_dir(), found) {
                        found(Found::Fault(fault));
                    }
                }
                other => read_entry(other, path.is_dir(), found),
            }
        }
    }
}

fn read_file(path: &Path, in_folder: bool, found: &mut dyn FnMut(Found)) -> Result<(), Fault> {
    let file = display_name(path);
    let unreadable = |error| unreadable(path, &error);
    let mut input = walk::open(path).map_err(unreadable)?;
    let mut start = Vec::new();
    input
        .by_ref()
        .take(SMALL as u64)
        .read_to_end(&mut start)
        .map_err(unreadable)?;
    if start.len() < SMALL {
        let text = walk::as_text(start).map_err(unreadable)?;
        read_manifests(file.clone(), &text, in_folder, found);
        return emptiness(&file, &text).map_or(Ok(()), Err);
    }
    let is_json = start.trim_ascii_start().starts_with(b"{");
    let whole = start.as_slice().chain(input);
    let streamed = if is_json {
        stream_json(whole, &mut |value| {
            found(Found::Manifest(Document::without_lines(file.clone(), value)))
        })
    } else {
        builder::stream(whole, &mut |node| {
            found(Found::Manifest(Document::new(file.clone(), node, None)))
        })
    };
    streamed.map_err(|builder::Error { line, cause }| Fault {
        place: Place {
            file: Arc::clone(&file),
            line,
        },
        cause,
    })
}

/// Hands `each` the objects of `input`, and before a List the items that it had.
fn stream_json(input: impl Read, each: &mut dyn FnMut(Value)) -> Result<(), builder::Error> {
    let mut json = serde_json::Deserializer::from_reader(BufReader::new(input));
    // Joining exports with `cat` leaves several objects in a row.
    loop {
        Streamed(each).deserialize(&mut json).map_err(|error| builder::Error {
            line: error.line().try_into().unwrap_or(u32::MAX),
            cause: format!("broken JSON: {error}"),
        })?;
        if json.end().is_ok() {
            return Ok(());
        }
    }
}

/// Hands on an object, or each entry of its `items`.
struct Streamed<'a>(&'a mut dyn FnMut(Value));

impl<'de> DeserializeSeed<'de> for Streamed<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Streamed<'_> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("an object, or the items of a List")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let mut object = Map::new();
        while let Some(key) = map.next_key::<String>()? {
            if key == "items" {
                map.next_value_seed(Streamed(self.0))?;
            } else {
                object.insert(key, map.next_value()?);
            }
        }
        self.0(object.into());
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element()? {
            self.0(item);
        }
        Ok(())
    }
}
