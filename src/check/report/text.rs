//! The report for people. Objects that pass untouched are only counted.

use std::io::{self, Write};

use admitd_core::k8s::text::listed;
use anstyle::{AnsiColor, Style};

use super::diff::{self, Line};
use super::results::{GpuChange, Outcome, QuotaChange, Report};
use crate::manifest::Place;
use crate::report::table::write_table;

const RED: Style = AnsiColor::Red.on_default();
const GREEN: Style = AnsiColor::Green.on_default();
const YELLOW: Style = AnsiColor::Yellow.on_default();
const DIM: Style = Style::new().dimmed();

pub fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    for outcome in &report.outcomes {
        let heading = if !outcome.verdict.allowed() {
            styled(RED.bold(), "denied ")
        } else if outcome.verdict.mutation.is_some() {
            styled(GREEN.bold(), "patched")
        } else if outcome.has_notes() {
            styled(YELLOW.bold(), "warned ")
        } else {
            continue;
        };
        writeln!(out, "{heading} {}", outcome.subject.identity)?;
        details(outcome, out)?;
        writeln!(out)?;
    }
    writeln!(out, "{}", report.summary())?;
    if report.quotas.is_empty() {
        return Ok(());
    }
    let figure = |number: Option<u64>| number.map_or("-".into(), |number| number.to_string());
    let row = |title: String, own: &GpuChange| {
        let was = own
            .limit_before
            .map(|before| format!(" (was {before})"))
            .unwrap_or_default();
        [
            title,
            figure(own.gpus_before),
            figure(own.gpus_after),
            figure(own.limit) + &was,
        ]
    };
    let mut rows = Vec::new();
    for QuotaChange { quota, gpus, models } in &report.quotas {
        rows.push(row(quota.clone(), gpus));
        rows.extend(models.iter().map(|(model, gpus)| row(format!("  {model}"), gpus)));
    }
    writeln!(out)?;
    write_table(["QUOTA", "GPUS BEFORE", "AFTER", "LIMIT"], rows.into_iter(), out)
}

fn details(outcome: &Outcome, out: &mut dyn Write) -> io::Result<()> {
    for note in outcome.notes() {
        let label = match note.effect {
            "denied" => String::new(),
            "audited" => format!("{YELLOW}audit:{YELLOW:#} "),
            _ => format!("{YELLOW}warning:{YELLOW:#} "),
        };
        writeln!(out, "  {}{label}{}", prefix(note.place), note.line)?;
    }
    if let Some(mutation) = &outcome.verdict.mutation {
        let place = prefix(outcome.subject.place(""));
        writeln!(out, "  {place}[{}]", listed(&mutation.policies))?;
        for line in diff::lines(outcome.shown_original(), &outcome.shown_patch().unwrap_or_default()) {
            match line {
                Line::Added(text) => writeln!(out, "  {GREEN}+ {text}{GREEN:#}")?,
                Line::Removed(text) => writeln!(out, "  {RED}- {text}{RED:#}")?,
            }
        }
    }
    Ok(())
}

fn styled(style: Style, text: &str) -> String {
    format!("{style}{text}{style:#}")
}

fn prefix(place: Option<Place>) -> String {
    match place {
        Some(place) => format!("{DIM}{place}:{DIM:#} "),
        None => String::new(),
    }
}
