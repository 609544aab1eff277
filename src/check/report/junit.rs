//! The report as JUnit XML: a test case for each object, and one for each error.

use std::io::{self, Write};

use admitd_core::k8s::text::one_line;

use super::results::{Note, Outcome, Report};
use crate::manifest::{Fault, Place};

/// For text and attributes alike. XML cannot carry most control characters even as references.
fn escaped(text: &str) -> String {
    one_line(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

/// One `<testcase>`.
pub struct TestCase {
    pub name: String,
    pub class: String,
    /// What the first failure is of: a policy, for example.
    pub failure_type: String,
    /// Each with its place, where it has one.
    pub failures: Vec<(Option<Place>, String)>,
    pub remarks: Vec<(Option<Place>, String)>,
}

impl From<&Outcome> for TestCase {
    fn from(outcome: &Outcome) -> Self {
        let (denials, others): (Vec<_>, Vec<_>) = outcome.notes().into_iter().partition(|note| note.effect == "denied");
        let placed = |note: Note| (note.place, note.line);
        Self {
            name: outcome.subject.identity.to_string(),
            class: outcome.file().unwrap_or("cluster").into(),
            failure_type: denials
                .first()
                .map(|first| first.policy.to_string())
                .unwrap_or_default(),
            failures: denials.into_iter().map(placed).collect(),
            remarks: others.into_iter().map(placed).collect(),
        }
    }
}

fn lines(notes: &[(Option<Place>, String)]) -> String {
    let mut lines = Vec::new();
    for (place, line) in notes {
        lines.push(match place {
            Some(place) => escaped(&format!("{place}: {line}")),
            None => escaped(line),
        });
    }
    lines.join("\n")
}

pub fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let cases: Vec<_> = report.outcomes.iter().map(TestCase::from).collect();
    write_cases(&cases, &report.input.faults, out)
}

pub fn write_cases(cases: &[TestCase], faults: &[Fault], out: &mut dyn Write) -> io::Result<()> {
    let errors = faults.len();
    let tests = cases.len() + errors;
    let failures = cases.iter().filter(|case| !case.failures.is_empty()).count();
    let counts = format!(r#"name="admitd" tests="{tests}" failures="{failures}" errors="{errors}""#);
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    writeln!(out, "<testsuites {counts}>\n  <testsuite {counts}>")?;
    for case in cases {
        write_case(case, out)?;
    }
    for fault in faults {
        write_fault(fault, out)?;
    }
    writeln!(out, "  </testsuite>\n</testsuites>")
}

fn write_case(case: &TestCase, out: &mut dyn Write) -> io::Result<()> {
    let class = escaped(&case.class);
    let name = escaped(&case.name);
    write!(out, r#"    <testcase classname="{class}" name="{name}">"#)?;
    if let Some((_, first)) = case.failures.first() {
        let kind = escaped(&case.failure_type);
        let message = escaped(first);
        let text = lines(&case.failures);
        write!(out, r#"<failure type="{kind}" message="{message}">{text}</failure>"#)?;
    }
    if !case.remarks.is_empty() {
        write!(out, "<system-out>{}</system-out>", lines(&case.remarks))?;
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
