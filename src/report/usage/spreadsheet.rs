//! The report as CSV.

use std::borrow::Cow;
use std::io::Write;

use anyhow::Result;

use super::sums::{By, Sums};

/// A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
pub(super) fn as_text(cell: &str) -> Cow<'_, str> {
    if cell.trim_start().starts_with(['=', '+', '-', '@']) || cell.starts_with(['\t', '\r']) {
        format!("'{cell}").into()
    } else {
        cell.into()
    }
}

/// Through a buffer, since the CSV writer would hide that the reader of `out` has gone.
pub(super) fn write_rows(
    out: &mut dyn Write,
    rows: impl FnOnce(&mut csv::Writer<Vec<u8>>) -> Result<()>,
) -> Result<()> {
    let mut csv = csv::Writer::from_writer(Vec::new());
    rows(&mut csv)?;
    Ok(out.write_all(&csv.into_inner()?)?)
}

pub(super) fn write(sums: &Sums, out: &mut dyn Write) -> Result<()> {
    let columns = if sums.grand_total().unpriced_microseconds > 0 {
        3
    } else {
        2
    };
    write_rows(out, |csv| {
        let titles = ["gpuHours", "cost", "unpricedGpuHours"].into_iter().take(columns);
        csv.write_record(sums.by.iter().map(By::to_string).chain(titles.map(String::from)))?;
        for (values, metered) in &sums.rows {
            let figures = [
                metered.consumption().gpu_hours,
                metered.cost,
                metered.unpriced_gpu_hours(),
            ];
            let cells = values.iter().map(|value| as_text(value).into_owned());
            csv.write_record(cells.chain(figures.iter().take(columns).map(ToString::to_string)))?;
        }
        Ok(())
    })
}
