//! `admitd test`: do the policies and rules give the verdicts that these cases expect?

use std::process::ExitCode;

use anyhow::Result;

use super::flags::Test;
use crate::check::cases::Runner;
use crate::config::Settings;

pub fn run(flags: &Test) -> Result<ExitCode> {
    let runner = Runner {
        settings: Settings::load(flags.config.config.as_deref())?,
        server_namespace: flags.server_namespace.server_namespace.clone(),
    };
    runner.run(&flags.paths)?.print(flags.output)
}
