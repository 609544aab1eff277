//! The results of `check` and `audit`, and the formats that they are printed in.

mod diff;
mod json;
mod junit;
mod policy_report;
mod sarif;
mod text;

use std::io::{self, BufWriter, ErrorKind, Write};
use std::process::ExitCode;

use admitd_webhooks::admission::review::Operation;
use admitd_webhooks::engine::verdict::{Effect, Verdict};
use admitd_webhooks::k8s::text::{counted, one_line};
use anyhow::Result;
use serde_json::Value;
use serde_json::value::RawValue;

use super::manifest::{Fault, Place};
use super::offline::Subject;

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

/// One object and its verdict.
pub struct Outcome {
    pub subject: Subject,
    pub operation: Operation,
    pub verdict: Verdict,
}

/// A violation or a remark, in the one shape that the formats need.
struct Note<'a> {
    policy: &'a str,
    /// `denied`, `warned`, `audited`, `excepted` or `advised`.
    effect: &'static str,
    reason: &'static str,
    path: &'a str,
    message: &'a str,
    excuse: Option<&'a str>,
    /// As the API server would show it, on one line.
    line: String,
    place: Option<Place>,
}

impl Note<'_> {
    fn denies(&self) -> bool {
        self.effect == Effect::Denied.as_str()
    }
}

impl Outcome {
    fn notes(&self) -> impl Iterator<Item = Note<'_>> {
        let findings = self.verdict.findings.iter().map(|finding| Note {
            policy: &finding.policy,
            effect: finding.effect.as_str(),
            reason: finding.violation.reason,
            path: &finding.violation.path,
            message: &finding.violation.message,
            excuse: if let Effect::Excepted(reason) = &finding.effect {
                Some(reason)
            } else {
                None
            },
            line: finding.to_string(),
            place: self.subject.place(&finding.violation.path),
        });
        findings.chain(self.verdict.advice.iter().map(|advice| Note {
            policy: &advice.policy,
            effect: "advised",
            reason: "advice",
            path: &advice.path,
            message: &advice.message,
            excuse: None,
            line: advice.to_string(),
            place: self.subject.place(&advice.path),
        }))
    }

    /// The object as it would be stored.
    pub fn admitted(&self) -> Option<&RawValue> {
        let patched = self.verdict.mutation.as_ref().map(|mutation| &*mutation.object);
        Some(patched.unwrap_or(&self.subject.json)).filter(|json| self.verdict.allowed() && json.get() != "null")
    }
}

#[derive(Default)]
pub struct Report {
    pub outcomes: Vec<Outcome>,
    pub faults: Vec<Fault>,
    /// Files that are no manifests.
    pub skipped: usize,
}

#[derive(serde::Serialize)]
struct Summary {
    checked: usize,
    admitted: usize,
    patched: usize,
    warned: usize,
    denied: usize,
    skipped: usize,
    errors: usize,
}

impl std::fmt::Display for Summary {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self {
            checked,
            admitted,
            patched,
            warned,
            denied,
            skipped,
            errors,
        } = *self;
        write!(
            f,
            "{checked} checked: {denied} denied, {admitted} admitted ({patched} patched, {warned} with warnings)"
        )?;
        if skipped > 0 {
            write!(f, "; {} skipped", counted(skipped as u64, "other file"))?;
        }
        if errors > 0 {
            write!(f, "; {}", counted(errors as u64, "error"))
        } else {
            Ok(())
        }
    }
}

impl Report {
    fn summary(&self) -> Summary {
        let count =
            |holds: fn(&Verdict) -> bool| self.outcomes.iter().filter(|outcome| holds(&outcome.verdict)).count();
        Summary {
            checked: self.outcomes.len(),
            admitted: count(Verdict::allowed),
            patched: count(|verdict| verdict.mutation.is_some()),
            warned: count(|verdict| verdict.allowed() && !(verdict.findings.is_empty() && verdict.advice.is_empty())),
            denied: count(|verdict| !verdict.allowed()),
            skipped: self.skipped,
            errors: self.faults.len(),
        }
    }

    /// Prints the report, and returns the exit code that goes with it.
    pub fn print(&self, format: Format) -> Result<ExitCode> {
        for fault in &self.faults {
            let _ = writeln!(io::stderr(), "error: {fault}");
        }
        let mut out = BufWriter::new(anstream::stdout().lock());
        // The verdict stands even if nobody reads to the end.
        if let Err(error) = self.write(format, &mut out).and_then(|()| out.flush())
            && error.kind() != ErrorKind::BrokenPipe
        {
            return Err(error.into());
        }
        let Summary { errors, denied, .. } = self.summary();
        Ok(ExitCode::from(if errors > 0 { 2 } else { u8::from(denied > 0) }))
    }

    fn write(&self, format: Format, out: &mut dyn Write) -> io::Result<()> {
        match format {
            Format::Text => text::write(self, out),
            Format::Json => write_json(&json::of(self), out),
            Format::Sarif => write_json(&sarif::of(self), out),
            Format::Junit => junit::write(self, out),
            Format::Policyreport => policy_report::of(self)
                .iter()
                .try_for_each(|report| write_yaml(report, out)),
            Format::Yaml => {
                for outcome in &self.outcomes {
                    // What is left out must not go unnoticed.
                    for note in outcome.notes() {
                        let place = note
                            .place
                            .map_or_else(|| outcome.subject.identity.to_string(), |place| place.to_string());
                        let _ = writeln!(io::stderr(), "{}: {}: {}", one_line(&place), note.effect, note.line);
                    }
                    if let Some(json) = outcome.admitted() {
                        write_yaml(&serde_json::from_str(json.get())?, out)?;
                    }
                }
                Ok(())
            }
        }
    }
}

pub fn write_json(value: &impl serde::Serialize, out: &mut dyn Write) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, value)?;
    writeln!(out)
}

/// One document of a stream.
pub fn write_yaml(value: &Value, out: &mut dyn Write) -> io::Result<()> {
    write!(
        out,
        "---\n{}",
        serde_saphyr::to_string(value).map_err(io::Error::other)?
    )
}
