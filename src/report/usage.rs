//! What `admitd usage` reports: GPU-hours and their cost, from GPUUsage records.

mod history;
pub mod period;
mod spreadsheet;
mod sums;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use admitd_core::k8s::text::{counted, listed, one_line};
use admitd_quota::api::budget::{Consumption, Decimal, Metered};
use admitd_quota::api::gpu_usage::Gap;
use anyhow::Result;
use clap::ValueEnum;
use jiff::civil::Date;
use serde::{Serialize, Serializer};

pub use self::history::History;
use self::history::NamespaceGap;
pub use self::sums::By;
use self::sums::Sums;
use super::bar::bar;
use super::output::write_json;
use super::table::write_rows;

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    Csv,
    /// A CSV in the FinOps FOCUS 1.2 format, with a row for each day, namespace, model and workload
    Focus,
}

impl History {
    pub fn write(&self, by: &[By], format: Format, out: &mut dyn Write) -> Result<()> {
        // Costs in different currencies must never be added up.
        let by = &[
            by,
            if self.currencies().len() > 1 {
                &[By::Currency]
            } else {
                &[]
            },
        ]
        .concat();
        match format {
            Format::Text => self.write_text(&self.sums(by), out)?,
            Format::Json => self.write_json(&self.sums(by), out)?,
            Format::Csv => spreadsheet::write_csv(&self.sums(by), out)?,
            Format::Focus => spreadsheet::write_focus(self.records(), self.period, out)?,
        }
        Ok(())
    }

    /// What the reader should know, and the report has no place for.
    pub fn notes(&self, by: &[By], format: Format) -> Vec<String> {
        let mut notes = self.warnings.clone();
        for by in by.iter().filter(|_| self.records().next().is_some()) {
            if let By::Label(key) = by
                && !self.has_label(key)
            {
                notes.push(format!(
                    "no record has the label {key}; only those in reconcilers.gpu-usage.labels are recorded"
                ));
            }
        }
        if matches!(format, Format::Csv | Format::Focus) {
            notes.extend(self.gaps().iter().map(describe));
        }
        notes
    }

    fn sums<'a>(&self, by: &'a [By]) -> Sums<'a> {
        let mut sums = Sums::new(by, self.period);
        for record in self.records() {
            sums.add(record);
        }
        sums
    }

    fn write_text(&self, sums: &Sums, out: &mut dyn Write) -> io::Result<()> {
        let days = format!("from {} to {} (UTC)", self.period.from, self.period.to);
        if sums.rows.is_empty() {
            writeln!(out, "No GPU usage is recorded {days}.")?;
        } else {
            writeln!(out, "GPU usage {days}\n")?;
            write_rows(table(sums), out)?;
        }
        if sums.by.contains(&By::Quota) && !sums.rows.is_empty() {
            writeln!(
                out,
                "\nUse is in the row of each quota that covered it, and in the total once."
            )?;
        }
        for gap in self.gaps() {
            writeln!(out, "Gap: {}", one_line(&describe(&gap)))?;
        }
        Ok(())
    }

    fn write_json(&self, sums: &Sums, out: &mut dyn Write) -> io::Result<()> {
        #[derive(Serialize)]
        struct Report<'a> {
            from: Date,
            to: Date,
            currency: String,
            rows: Vec<JsonRow<'a>>,
            total: Total,
            totals: BTreeMap<&'a str, Consumption>,
            gaps: Vec<NamespaceGap<'a>>,
        }

        let row = |(values, metered): (_, &Metered)| JsonRow {
            keys: Keys { by: sums.by, values },
            consumption: metered.consumption(),
        };
        let mut all = Metered::default();
        sums.totals.values().for_each(|total| all += *total);
        let all = all.consumption();
        let report = Report {
            from: self.period.from,
            to: self.period.to,
            currency: listed(self.currencies()),
            rows: sums.rows.iter().map(row).collect(),
            total: Total {
                gpu_hours: all.gpu_hours,
                cost: (sums.totals.len() <= 1).then_some(all.cost),
            },
            totals: sums
                .totals
                .iter()
                .map(|(currency, total)| (currency.as_str(), total.consumption()))
                .collect(),
            gaps: self.gaps(),
        };
        write_json(&report, out)
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Total {
    gpu_hours: Decimal,
    /// `None` if there are several currencies.
    cost: Option<Decimal>,
}

#[derive(Serialize)]
struct JsonRow<'a> {
    #[serde(flatten)]
    keys: Keys<'a>,
    #[serde(flatten)]
    consumption: Consumption,
}

struct Keys<'a> {
    by: &'a [By],
    values: &'a Vec<String>,
}

impl Serialize for Keys<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.by.iter().map(By::to_string).zip(self.values))
    }
}

/// The largest first, unless days lead.
fn table(sums: &Sums) -> Vec<Vec<String>> {
    let figures = |metered: Metered| {
        let consumption = metered.consumption();
        [
            format!("{:>10.2}", consumption.gpu_hours),
            format!("{:>10.2}", consumption.cost),
        ]
    };
    let mut rows: Vec<_> = sums.rows.iter().collect();
    if sums.by.first() != Some(&By::Day) {
        rows.sort_by_key(|(_, metered)| Reverse(metered.gpu_seconds));
    }
    let largest = rows.iter().map(|(_, metered)| metered.gpu_seconds).max().unwrap_or(0);

    let is_by_currency = sums.by.contains(&By::Currency);
    let currency = sums
        .totals
        .keys()
        .next()
        .filter(|_| !is_by_currency)
        .map_or("", String::as_str);
    let mut header: Vec<String> = sums.by.iter().map(|by| by.to_string().to_uppercase()).collect();
    header.extend([
        format!("{:>10}", "GPU-HOURS"),
        format!("{:>10}", format!("COST {currency}").trim_end()),
    ]);
    let mut table = vec![header];
    for (values, metered) in rows {
        let shown = |value: &String| if value.is_empty() { "-".into() } else { value.clone() };
        let mut row: Vec<String> = values.iter().map(shown).collect();
        row.extend(figures(*metered));
        row.push(bar(metered.gpu_seconds, 0, largest));
        table.push(row);
    }
    for (currency, metered) in &sums.totals {
        let mut total = vec!["total".to_owned()];
        total.resize(sums.by.len() - usize::from(is_by_currency), String::new());
        total.extend(is_by_currency.then(|| currency.clone()));
        total.extend(figures(*metered));
        table.push(total);
    }
    table
}

fn describe(NamespaceGap { namespace, gap }: &NamespaceGap) -> String {
    let Gap { from, to, pods, .. } = gap;
    format!(
        "{} of {namespace} ended unseen between {from} and {to}; that time is not counted",
        counted(*pods, "Pod")
    )
}
