//! A report summed up by namespace or by policy.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use admitd_webhooks::engine::verdict::Effect;
use serde::Serialize;
use serde_json::json;

use super::{Format, Report, write_json};
use crate::report::table::write_table;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum By {
    Namespace,
    Policy,
}

/// Numbers of objects.
#[derive(Default, Serialize)]
struct Row<'a> {
    name: &'a str,
    denied: usize,
    /// Admitted, with a violation.
    warned: usize,
}

pub fn write(report: &Report, by: By, format: Format, out: &mut dyn Write) -> io::Result<()> {
    let mut rows: BTreeMap<&str, Row> = BTreeMap::new();
    for outcome in &report.outcomes {
        let name_of = |policy| match by {
            By::Namespace => outcome.subject.identity.key.namespace.as_str(),
            By::Policy => policy,
        };
        let findings = || outcome.verdict.findings.iter();
        for name in findings()
            .map(|finding| name_of(&*finding.policy))
            .collect::<BTreeSet<_>>()
        {
            let row = rows.entry(name).or_insert(Row { name, ..Row::default() });
            if findings().any(|finding| finding.effect == Effect::Denied && name_of(&*finding.policy) == name) {
                row.denied += 1;
            } else {
                row.warned += 1;
            }
        }
    }
    let mut rows: Vec<Row> = rows.into_values().collect();
    rows.sort_by_key(|row| Reverse((row.denied, row.warned)));
    if format == Format::Json {
        return write_json(&json!({"summary": report.summary(), "rows": rows}), out);
    }
    let title = match by {
        By::Namespace => "NAMESPACE",
        By::Policy => "POLICY",
    };
    let name = |row: &Row| if row.name.is_empty() { "-" } else { row.name }.to_owned();
    let cells = rows
        .iter()
        .map(|row| [name(row), row.denied.to_string(), row.warned.to_string()]);
    write_table([title, "DENIED", "WARNED"], cells, out)?;
    writeln!(out, "\n{}", report.summary())
}
