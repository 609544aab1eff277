//! `admitd check`: would the cluster take these manifests?

use std::process::ExitCode;

use anyhow::Result;

use super::flags::Check;
use crate::check::input::Input;
use crate::check::{changed, dry_run};

pub async fn run(flags: &Check) -> Result<ExitCode> {
    let judging = &flags.judging;
    let options = judging.options(flags.cluster).await?;
    let input = Input {
        paths: flags.paths.clone(),
        base: flags.base.clone(),
        namespace: flags.namespace.clone(),
        renders: flags.render,
    };
    let report = if flags.changed {
        changed::run(options, &input).await?
    } else {
        dry_run::run(options, &input, judging.fail_on, flags.allow_undecided).await?
    };
    report.print(judging.output, None, judging.fail_on)
}
