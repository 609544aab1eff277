//! Printing JSON and YAML.

use std::io::{self, Write};

use serde_json::Value;

pub fn write_json(value: &impl serde::Serialize, out: &mut dyn Write) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, value)?;
    writeln!(out)
}

/// One document of a stream.
pub fn write_yaml(value: &Value, out: &mut dyn Write) -> io::Result<()> {
    let yaml = serde_saphyr::to_string(value).map_err(io::Error::other)?;
    write!(out, "---\n{yaml}")
}
