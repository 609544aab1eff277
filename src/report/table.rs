//! Columns of text, as kubectl prints them.

use std::io::{self, Write};

use admitd_core::k8s::text::one_line;

pub fn write_table<const COLUMNS: usize>(
    header: [&str; COLUMNS],
    body: impl Iterator<Item = [String; COLUMNS]>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let rows = [header.map(String::from)].into_iter().chain(body);
    write_rows(rows.map(Vec::from).collect(), out)
}

/// For a table whose columns are known only at run time.
pub fn write_rows(mut rows: Vec<Vec<String>>, out: &mut dyn Write) -> io::Result<()> {
    for cell in rows.iter_mut().flatten() {
        *cell = one_line(cell).into_owned();
    }
    let mut widths = vec![0; rows.iter().map(Vec::len).max().unwrap_or(0)];
    for row in &rows {
        for (column, cell) in row.iter().enumerate() {
            widths[column] = widths[column].max(cell.chars().count());
        }
    }
    for row in &rows {
        let mut line = String::new();
        for (cell, width) in row.iter().zip(&widths) {
            line += &format!("{cell:width$}  ", width = *width);
        }
        writeln!(out, "{}", line.trim_end())?;
    }
    Ok(())
}
