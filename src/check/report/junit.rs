//! The report as JUnit XML: a test case for each object, and one for each error.

use std::io::{self, Write};

use admitd_webhooks::k8s::text::one_line;

use super::results::{Note, Outcome, Report};
use crate::check::manifest::Fault;

/// For text and attributes alike. XML cannot carry most control characters even as references.
fn escaped(text: &str) -> String {
    one_line(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

fn lines(notes: &[Note]) -> String {
    let mut lines = Vec::new();
    for note in notes {
        let line = match &note.place {
            Some(place) => format!("{place}: {}", note.line),
            None => note.line.clone(),
        };
        lines.push(escaped(&line));
    }
    lines.join("\n")
}

pub fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let summary = report.summary();
    let tests = summary.checked + summary.errors;
    let failures = summary.denied;
    let errors = summary.errors;
    let counts = format!(r#"name="admitd" tests="{tests}" failures="{failures}" errors="{errors}""#);
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    writeln!(out, "<testsuites {counts}>\n  <testsuite {counts}>")?;
    for outcome in &report.outcomes {
        write_outcome(outcome, out)?;
    }
    for fault in &report.faults {
        write_fault(fault, out)?;
    }
    writeln!(out, "  </testsuite>\n</testsuites>")
}

fn write_outcome(outcome: &Outcome, out: &mut dyn Write) -> io::Result<()> {
    let file = escaped(outcome.file().unwrap_or("cluster"));
    let name = escaped(&outcome.subject.identity.to_string());
    write!(out, r#"    <testcase classname="{file}" name="{name}">"#)?;
    let (denials, others): (Vec<_>, Vec<_>) = outcome.notes().into_iter().partition(|note| note.effect == "denied");
    if let Some(first) = denials.first() {
        let policy = first.policy;
        let message = escaped(&first.line);
        let text = lines(&denials);
        write!(out, r#"<failure type="{policy}" message="{message}">{text}</failure>"#)?;
    }
    if !others.is_empty() {
        write!(out, "<system-out>{}</system-out>", lines(&others))?;
    }
    writeln!(out, "</testcase>")
}

fn write_fault(fault: &Fault, out: &mut dyn Write) -> io::Result<()> {
    let file = escaped(&fault.place.file);
    let place = escaped(&fault.place.to_string());
    let cause = escaped(&fault.cause);
    writeln!(
        out,
        r#"    <testcase classname="{file}" name="{place}"><error message="{cause}"/></testcase>"#
    )
}
