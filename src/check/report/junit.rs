//! The report as JUnit XML: a test case for each object, and one for each error.

use std::io::{self, Write};

use admitd_webhooks::k8s::text::one_line;

use super::{Note, Report};

/// For text and attributes alike. XML cannot carry most control characters even as references.
fn escaped(text: &str) -> String {
    one_line(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

fn lines(notes: &[Note]) -> String {
    let line = |note: &Note| note.place.iter().map(|place| format!("{place}: ")).collect::<String>() + &note.line;
    notes
        .iter()
        .map(|note| escaped(&line(note)))
        .collect::<Vec<_>>()
        .join("\n")
}

pub fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let summary = report.summary();
    let (tests, failures, errors) = (summary.checked + summary.errors, summary.denied, summary.errors);
    let counts = format!(r#"name="admitd" tests="{tests}" failures="{failures}" errors="{errors}""#);
    writeln!(
        out,
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {counts}>\n  <testsuite {counts}>"
    )?;
    for outcome in &report.outcomes {
        let file = escaped(outcome.subject.origin.as_ref().map_or("cluster", |(file, _)| file));
        write!(
            out,
            r#"    <testcase classname="{file}" name="{}">"#,
            escaped(&outcome.subject.identity.to_string())
        )?;
        let (denials, others): (Vec<_>, Vec<_>) = outcome.notes().partition(Note::denies);
        if let Some(first) = denials.first() {
            write!(
                out,
                r#"<failure type="{}" message="{}">{}</failure>"#,
                first.policy,
                escaped(&first.line),
                lines(&denials)
            )?;
        }
        if !others.is_empty() {
            write!(out, "<system-out>{}</system-out>", lines(&others))?;
        }
        writeln!(out, "</testcase>")?;
    }
    for fault in &report.faults {
        let [file, place, cause] = [&*fault.place.file, &fault.place.to_string(), &fault.cause].map(escaped);
        writeln!(
            out,
            r#"    <testcase classname="{file}" name="{place}"><error message="{cause}"/></testcase>"#
        )?;
    }
    writeln!(out, "  </testsuite>\n</testsuites>")
}
