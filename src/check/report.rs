//! The results of `check` and `audit`, and the formats that they are printed in.

mod diff;
mod json;
pub(super) mod junit;
mod policy_report;
mod results;
mod sarif;
pub mod tally;
mod text;

use std::io::{self, BufWriter, ErrorKind, Write};
use std::process::ExitCode;

use admitd_core::k8s::text::one_line;
use anyhow::Result;

pub use self::results::{GpuChange, Outcome, QuotaChange, Report};
use crate::manifest::Fault;
use crate::report::output::{write_json, write_yaml};

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// For people
    #[default]
    Text,
    /// Every verdict and patch
    Json,
    /// The admitted objects, as patched
    Yaml,
    /// A test case for each object
    Junit,
    /// For code scanning
    Sarif,
    /// A wgpolicyk8s.io PolicyReport for each namespace
    Policyreport,
}

/// The least that makes the exit code 1.
#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum FailOn {
    #[default]
    Deny,
    Warn,
}

/// Prints `errors` and what `write` writes, and returns the exit code.
pub fn print_verdict(
    errors: &[Fault],
    has_failed: bool,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<ExitCode> {
    for fault in errors {
        let _ = writeln!(io::stderr(), "error: {fault}");
    }
    let mut out = BufWriter::new(anstream::stdout().lock());
    // The verdict stands even if nobody reads to the end.
    if let Err(error) = write(&mut out).and_then(|()| out.flush())
        && error.kind() != ErrorKind::BrokenPipe
    {
        return Err(error.into());
    }
    Ok(ExitCode::from(if errors.is_empty() { has_failed.into() } else { 2 }))
}

impl Report {
    /// Prints the report, or its sums `by` something, and returns the exit code that goes with it.
    pub fn print(&self, format: Format, by: Option<tally::By>, fail_on: FailOn) -> Result<ExitCode> {
        for note in &self.notes {
            let _ = writeln!(io::stderr(), "note: {}", one_line(note));
        }
        for warning in &self.input.warnings {
            let _ = writeln!(io::stderr(), "warning: {warning}");
        }
        let summary = self.summary();
        let has_warnings = summary.warned > 0 || !self.input.warnings.is_empty();
        let has_failed = summary.denied > 0 || (fail_on == FailOn::Warn && has_warnings);
        print_verdict(&self.input.faults, has_failed, |out| match by {
            Some(by) => tally::write(self, by, format, out),
            None => self.write(format, out),
        })
    }

    fn write(&self, format: Format, out: &mut dyn Write) -> io::Result<()> {
        match format {
            Format::Text => text::write(self, out),
            Format::Json => write_json(&json::of(self), out),
            Format::Sarif => write_json(&sarif::of(self), out),
            Format::Junit => junit::write(self, out),
            Format::Policyreport => self.write_policy_reports(out),
            Format::Yaml => self.write_admitted(out),
        }
    }

    fn write_policy_reports(&self, out: &mut dyn Write) -> io::Result<()> {
        for report in policy_report::of(self) {
            write_yaml(&report, out)?;
        }
        Ok(())
    }

    fn write_admitted(&self, out: &mut dyn Write) -> io::Result<()> {
        for outcome in &self.outcomes {
            // What is left out must not go unnoticed.
            for note in outcome.notes() {
                let place = match note.place {
                    Some(place) => place.to_string(),
                    None => outcome.subject.identity.to_string(),
                };
                let _ = writeln!(io::stderr(), "{}: {}: {}", one_line(&place), note.effect, note.line);
            }
            if let Some(object) = outcome.admitted_as_written() {
                write_yaml(&object, out)?;
            }
        }
        Ok(())
    }
}
