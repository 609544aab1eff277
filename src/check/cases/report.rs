//! What `admitd test` prints.

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Arc;

use admitd_core::k8s::text::one_line;
use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use crate::check::report::junit::{self, TestCase};
use crate::check::report::print_verdict;
use crate::manifest::{Fault, Place};
use crate::report::output::write_json;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    Junit,
}

#[derive(Serialize)]
pub struct CaseResult {
    name: String,
    file: Arc<str>,
    line: u32,
    passed: bool,
    misses: Vec<String>,
}

impl CaseResult {
    pub fn new(name: String, Place { file, line }: Place, misses: Vec<String>) -> Self {
        Self {
            name,
            file,
            line,
            passed: misses.is_empty(),
            misses,
        }
    }
}

#[derive(Default)]
pub struct Results {
    pub(super) cases: Vec<CaseResult>,
    pub(super) errors: Vec<Fault>,
}

impl Results {
    /// Prints them, and returns the exit code that goes with them.
    pub fn print(&self, format: Format) -> Result<ExitCode> {
        let failed = self.cases.iter().filter(|case| !case.passed).count();
        print_verdict(&self.errors, failed > 0, |out| self.write(format, failed, out))
    }

    fn write(&self, format: Format, failed: usize, out: &mut dyn Write) -> io::Result<()> {
        let passed = self.cases.len() - failed;
        match format {
            Format::Text => {
                for case in self.cases.iter().filter(|case| !case.passed) {
                    writeln!(
                        out,
                        "failed  {}:{}: {}",
                        one_line(&case.file),
                        case.line,
                        one_line(&case.name)
                    )?;
                    case.misses
                        .iter()
                        .try_for_each(|miss| writeln!(out, "  {}", one_line(miss)))?;
                }
                writeln!(out, "{passed} passed, {failed} failed")
            }
            Format::Json => {
                let errors: Vec<_> = self.errors.iter().map(ToString::to_string).collect();
                let summary = json!({"passed": passed, "failed": failed, "errors": errors.len()});
                write_json(&json!({"summary": summary, "cases": self.cases, "errors": errors}), out)
            }
            Format::Junit => {
                let test_case = |case: &CaseResult| TestCase {
                    name: case.name.clone(),
                    class: case.file.to_string(),
                    failure_type: "expectation".into(),
                    failures: case.misses.iter().map(|miss| (None, miss.clone())).collect(),
                    remarks: Vec::new(),
                };
                junit::write_cases(&self.cases.iter().map(test_case).collect::<Vec<_>>(), &self.errors, out)
            }
        }
    }
}
