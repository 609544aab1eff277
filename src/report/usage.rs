//! What `admitd usage` reports: GPU-hours and their cost, from GPUUsage records.

mod completeness;
mod focus;
mod history;
mod json;
pub mod period;
mod prices;
mod spreadsheet;
mod sums;
mod text;
mod versions;

use std::io::Write;

use anyhow::Result;
use clap::ValueEnum;
use jiff::Timestamp;

use self::completeness::Completeness;
pub use self::history::History;
pub use self::prices::PriceList;
pub use self::sums::By;
use self::sums::Sums;

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    Csv,
    /// A CSV in the FinOps FOCUS 1.2 format, with a row for each day, namespace, model and workload
    Focus,
}

/// All that a report says.
struct Report<'a> {
    sums: Sums,
    completeness: Completeness,
    history: &'a History,
}

impl History {
    /// Writes the report. Returns what the reader should know, and the format has no place for.
    pub fn write(&self, by: Vec<By>, format: Format, out: &mut dyn Write) -> Result<Vec<String>> {
        let now = Timestamp::now();
        let mut sums = Sums::new(by, self.period, now);
        let mut completeness = Completeness::new(self.period, now);
        for record in self.records() {
            let record = record?;
            sums.add(&record);
            completeness.add(&record);
        }
        let report = Report {
            sums: sums.finish(),
            completeness,
            history: self,
        };
        match format {
            Format::Text => text::write(&report, out)?,
            Format::Json => json::write(&report, out)?,
            Format::Csv => spreadsheet::write(&report.sums, out)?,
            Format::Focus => focus::write(self, out)?,
        }

        let mut notes = self.warnings.clone();
        for key in report.sums.missing_labels() {
            notes.push(format!(
                "no record has the label {key}; only those in reconcilers.gpu-usage.labels are recorded"
            ));
        }
        notes.extend(report.completeness.staleness());
        if matches!(format, Format::Csv | Format::Focus) {
            notes.extend(report.sums.unpriced_note());
            notes.extend(report.completeness.gap_notes());
        }
        Ok(notes)
    }
}
