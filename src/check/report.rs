//! The results of `check` and `audit`, and the formats that they are printed in.

mod diff;
mod json;
mod junit;
mod policy_report;
mod results;
mod sarif;
mod text;

use std::io::{self, BufWriter, ErrorKind, Write};
use std::process::ExitCode;

use admitd_webhooks::k8s::text::one_line;
use anyhow::Result;
use serde_json::Value;

pub use results::{Outcome, Report};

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

impl Report {
    /// Prints the report, and returns the exit code that goes with it.
    pub fn print(&self, format: Format) -> Result<ExitCode> {
        for fault in &self.faults {
            let _ = writeln!(io::stderr(), "error: {fault}");
        }
        let mut out = BufWriter::new(anstream::stdout().lock());
        let written = self.write(format, &mut out).and_then(|()| out.flush());
        // The verdict stands even if nobody reads to the end.
        if let Err(error) = written
            && error.kind() != ErrorKind::BrokenPipe
        {
            return Err(error.into());
        }
        Ok(self.exit_code())
    }

    fn exit_code(&self) -> ExitCode {
        let summary = self.summary();
        if summary.errors > 0 {
            ExitCode::from(2)
        } else if summary.denied > 0 {
            ExitCode::from(1)
        } else {
            ExitCode::SUCCESS
        }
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
            if let Some(json) = outcome.admitted() {
                write_yaml(&serde_json::from_str(json.get())?, out)?;
            }
        }
        Ok(())
    }
}

pub fn write_json(value: &impl serde::Serialize, out: &mut dyn Write) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, value)?;
    writeln!(out)
}

/// One document of a stream.
pub fn write_yaml(value: &Value, out: &mut dyn Write) -> io::Result<()> {
    let yaml = serde_saphyr::to_string(value).map_err(io::Error::other)?;
    write!(out, "---\n{yaml}")
}
