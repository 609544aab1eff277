//! `admitd check`: would the cluster take these manifests?

use std::process::ExitCode;

use anyhow::Result;

use super::flags::Check;
use crate::check::dry_run;

pub async fn run(flags: &Check) -> Result<ExitCode> {
    let options = flags.judging.options(flags.cluster)?;
    let report = dry_run::run(options, &flags.paths, &flags.namespace).await?;
    report.print(flags.judging.output)
}
