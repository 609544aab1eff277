//! The report for people. Objects that pass untouched are only counted.

use std::io::{self, Write};

use admitd_webhooks::k8s::text::listed;
use anstyle::{AnsiColor, Style};

use super::{Outcome, Report, diff};
use crate::check::manifest::Place;

const RED: Style = AnsiColor::Red.on_default();
const GREEN: Style = AnsiColor::Green.on_default();
const YELLOW: Style = AnsiColor::Yellow.on_default();
const DIM: Style = Style::new().dimmed();

pub fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    for outcome in &report.outcomes {
        let (style, word) = match &outcome.verdict {
            verdict if !verdict.allowed() => (RED.bold(), "denied "),
            verdict if verdict.mutation.is_some() => (GREEN.bold(), "patched"),
            _ if outcome.notes().next().is_some() => (YELLOW.bold(), "warned "),
            _ => continue,
        };
        writeln!(out, "{style}{word}{style:#} {}", outcome.subject.identity)?;
        details(outcome, out)?;
        writeln!(out)?;
    }
    writeln!(out, "{}", report.summary())
}

fn details(outcome: &Outcome, out: &mut dyn Write) -> io::Result<()> {
    let at = |place: Option<Place>| place.map(|place| format!("{DIM}{place}:{DIM:#} ")).unwrap_or_default();
    for note in outcome.notes() {
        let label = match note.effect {
            _ if note.denies() => String::new(),
            "audited" => format!("{YELLOW}audit:{YELLOW:#} "),
            _ => format!("{YELLOW}warning:{YELLOW:#} "),
        };
        writeln!(out, "  {}{label}{}", at(note.place), note.line)?;
    }
    if let Some(mutation) = &outcome.verdict.mutation {
        writeln!(
            out,
            "  {}[{}]",
            at(outcome.subject.place("")),
            listed(&mutation.policies)
        )?;
        for (sign, line) in diff::lines(outcome.subject.json.get(), &mutation.patch) {
            let style = if sign == '+' { GREEN } else { RED };
            writeln!(out, "  {style}{sign} {line}{style:#}")?;
        }
    }
    Ok(())
}
