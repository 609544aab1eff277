//! Columns of text, as kubectl prints them.

use std::io::{self, Write};

use admitd_webhooks::k8s::text::one_line;

pub fn write_table<const COLUMNS: usize>(
    header: [&str; COLUMNS],
    body: impl Iterator<Item = [String; COLUMNS]>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut rows = vec![header.map(String::from)];
    rows.extend(body.map(|row| row.map(|cell| one_line(&cell).into_owned())));
    let mut widths = [0; COLUMNS];
    for row in &rows {
        for (column, cell) in row.iter().enumerate() {
            widths[column] = widths[column].max(cell.chars().count());
        }
    }
    for row in &rows {
        let mut line = String::new();
        for (cell, width) in row.iter().zip(widths) {
            line += &format!("{cell:width$}  ");
        }
        writeln!(out, "{}", line.trim_end())?;
    }
    Ok(())
}
