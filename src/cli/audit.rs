//! `admitd audit`: judge what a cluster already holds.

use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use anyhow::Result;

use super::flags::Audit;
use crate::check::audit;
use crate::check::report::Format;

pub async fn run(flags: &Audit) -> Result<ExitCode> {
    let judging = &flags.judging;
    let on_cluster = judging.state.state.is_empty();
    let keeps_objects = judging.output == Format::Yaml;
    let report = audit::run(judging.options(on_cluster)?, keeps_objects, show_progress).await?;
    show_progress("");
    report.print(judging.output)
}

fn show_progress(text: &str) {
    if std::io::stderr().is_terminal() {
        let _ = write!(std::io::stderr(), "\r{text:<79}\r");
    }
}
