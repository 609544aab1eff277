//! `admitd audit`: judge what a cluster already holds.

use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use admitd_webhooks::policy::Mode;
use anyhow::{Result, ensure};

use super::flags::Audit;
use crate::check::audit;
use crate::check::report::Format;

pub async fn run(flags: &Audit) -> Result<ExitCode> {
    let judging = &flags.judging;
    let on_cluster = judging.state.state.is_empty();
    let keeps_objects = judging.output == Format::Yaml;
    ensure!(
        flags.by.is_none() || matches!(judging.output, Format::Text | Format::Json),
        "--by has only the formats text and json"
    );
    let mut options = judging.options(on_cluster).await?;
    if let Some(mode) = flags.mode {
        let policies = options.config.policies.iter_mut();
        policies
            .filter(|policy| policy.mode != Mode::Off)
            .for_each(|policy| policy.set_mode(mode));
    }
    let mut report = audit::run(options, keeps_objects, show_progress).await?;
    if let Some(namespace) = &flags.namespace {
        report
            .outcomes
            .retain(|outcome| outcome.subject.identity.key.namespace == *namespace);
    }
    show_progress("");
    report.print(judging.output, flags.by, judging.fail_on)
}

fn show_progress(text: &str) {
    if std::io::stderr().is_terminal() {
        let _ = write!(std::io::stderr(), "\r{text:<79}\r");
    }
}
