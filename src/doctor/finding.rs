//! The result of one check.

use std::fmt::Display;
use std::io::{self, Write};

use admitd_core::k8s::text::{listed, one_line};
use serde::Serialize;

const NAMES_SHOWN: usize = 5;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    /// The quotas hold, but something is missing from the reports, or could not be checked.
    Warning,
    /// GPUs can be had outside the quotas, or admitd cannot work.
    Problem,
}

#[derive(Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub level: Level,
    pub message: String,
    pub cure: Option<String>,
}

impl Finding {
    pub fn ok(check: &'static str, message: impl Into<String>) -> Self {
        Self {
            check,
            level: Level::Ok,
            message: message.into(),
            cure: None,
        }
    }

    pub fn warning(check: &'static str, message: impl Into<String>, cure: impl Into<String>) -> Self {
        Self {
            level: Level::Warning,
            cure: Some(cure.into()),
            ..Self::ok(check, message)
        }
    }

    pub fn problem(check: &'static str, message: impl Into<String>, cure: impl Into<String>) -> Self {
        Self {
            level: Level::Problem,
            ..Self::warning(check, message, cure)
        }
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let level = match self.level {
            Level::Ok => "ok",
            Level::Warning => "warning",
            Level::Problem => "PROBLEM",
        };
        writeln!(out, "{level:8} {:13} {}", self.check, one_line(&self.message))?;
        self.cure
            .iter()
            .try_for_each(|cure| writeln!(out, "{:22} To cure it, {}.", "", one_line(cure)))
    }
}

/// `a, b, c, d, e and 7 more`. `None` if there are none.
pub fn first_of(names: impl IntoIterator<Item = impl Display>) -> Option<String> {
    let names: Vec<String> = names.into_iter().map(|name| name.to_string()).collect();
    let shown = listed(names.iter().take(NAMES_SHOWN));
    match names.len() {
        0 => None,
        1..=NAMES_SHOWN => Some(shown),
        all => Some(format!("{shown} and {} more", all - NAMES_SHOWN)),
    }
}
