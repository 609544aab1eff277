//! The report as CSV.

use std::borrow::Cow;
use std::io::Write;

use admitd_quota::api::budget::{Decimal, Metered};
use anyhow::Result;

use super::sums::{By, Sums};

type Figure = fn(Metered) -> Decimal;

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
    let all = sums.grand_total();
    let (has_unpriced, has_activity) = (all.unpriced_microseconds > 0, all.known_microseconds > 0);
    let mut columns: Vec<(&str, Figure)> = vec![
        ("gpuHours", |own| own.consumption().gpu_hours),
        ("cost", |own| own.cost),
    ];
    if has_unpriced {
        columns.push(("unpricedGpuHours", Metered::unpriced_gpu_hours));
    }
    if has_activity {
        columns.push(("idleGpuHours", Metered::idle_gpu_hours));
        columns.push(("idleCost", |own| own.idle_cost));
        columns.push(("activityKnownGpuHours", Metered::known_gpu_hours));
    }
    write_rows(out, |csv| {
        let titles = columns.iter().map(|(title, _)| title.to_string());
        csv.write_record(sums.by.iter().map(By::to_string).chain(titles))?;
        for (values, metered) in &sums.rows {
            let cells = values.iter().map(|value| as_text(value).into_owned());
            csv.write_record(cells.chain(columns.iter().map(|(_, figure)| figure(*metered).to_string())))?;
        }
        Ok(())
    })
}
