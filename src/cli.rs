//! The command line: its flags, and a file for each command.

mod audit;
mod check;
mod cleanup;
mod endpoints;
mod flags;
mod print;
mod quota;
mod serve;

use std::process::ExitCode;

use anyhow::Result;
use tokio::runtime::Builder;

pub use flags::Cli;

use self::flags::Command;

pub fn run(command: Command) -> Result<ExitCode> {
    let mut builder = if matches!(command, Command::Serve(_)) {
        Builder::new_multi_thread()
    } else {
        Builder::new_current_thread()
    };
    let runtime = builder.enable_all().build()?;
    let outcome = runtime.block_on(async {
        match command {
            Command::Check(options) => return check::run(&options).await,
            Command::Audit(options) => return audit::run(&options).await,
            Command::Serve(options) => serve::run(*options).await,
            Command::Quota(options) => quota::run(&options).await,
            Command::Endpoints(options) => endpoints::run(&options).await,
            Command::Cleanup(options) => cleanup::run(&options).await,
            Command::Print(what) => print::run(what),
        }
        .map(|()| ExitCode::SUCCESS)
    });
    // A call to an outside service may still be blocking a thread.
    runtime.shutdown_background();
    outcome
}
