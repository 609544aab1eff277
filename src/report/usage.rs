//! What `admitd usage` reports: GPU-hours and their cost, from GPUUsage records.

mod completeness;
mod focus;
mod history;
mod json;
mod page;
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
use maud::Markup;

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
    /// One page that needs no other file, to mail or print
    Html,
}

/// All that a report says.
struct Report<'a> {
    sums: Sums,
    completeness: Completeness,
    history: &'a History,
}

impl History {
    fn report(&self, by: Vec<By>) -> Result<Report<'_>> {
        let now = Timestamp::now();
        let mut sums = Sums::new(by, self.period, now);
        let mut completeness = Completeness::new(self.period, now);
        for record in self.records() {
            let record = record?;
            sums.add(&record);
            completeness.add(&record);
        }
        Ok(Report {
            sums: sums.finish(),
            completeness,
            history: self,
        })
    }

    /// The report as part of a page. `choices` is given the keys of the recorded labels, and stands above the table.
    pub fn page(&self, by: By, choices: impl FnOnce(Vec<String>) -> Markup) -> Result<Markup> {
        let report = self.report(vec![by])?;
        let choices = choices(report.sums.label_keys.iter().cloned().collect());
        Ok(page::for_site(&report, &self.report(vec![By::Day])?.sums, choices))
    }

    /// Writes the report. Returns what the reader should know, and the format has no place for.
    pub fn write(&self, by: Vec<By>, format: Format, out: &mut dyn Write) -> Result<Vec<String>> {
        let report = self.report(by)?;
        match format {
            Format::Text => text::write(&report, out)?,
            Format::Json => json::write(&report, out)?,
            Format::Csv => spreadsheet::write(&report.sums, out)?,
            Format::Html => page::write(&report, &self.report(vec![By::Day])?.sums, out)?,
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
