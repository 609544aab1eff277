//! The command line: its flags, and a file for each command.

mod audit;
mod check;
mod cleanup;
mod doctor;
mod endpoints;
mod flags;
mod idle;
mod print;
mod quota;
mod serve;
mod test;
mod ui;
mod usage;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use tokio::runtime::Builder;

use self::flags::{Cli, Command};

/// Each thread may be judging a review, so memory would otherwise grow with the node's cores.
const MAX_WORKER_THREADS: usize = 4;

/// kubectl runs a program of this name for `kubectl admitd`.
const PLUGIN: &str = "kubectl-admitd";

fn parse() -> Command {
    let mut arguments: Vec<OsString> = std::env::args_os().collect();
    if let Some(program) = arguments
        .first_mut()
        .filter(|program| Path::new(program).ends_with(PLUGIN))
    {
        *program = "kubectl admitd".into();
    }
    Cli::parse_from(arguments).command
}

pub fn run() -> Result<ExitCode> {
    let command = parse();
    let mut builder = if matches!(command, Command::Serve(_)) {
        server_runtime()
    } else {
        Builder::new_current_thread()
    };
    let runtime = builder.enable_all().build()?;
    let outcome = runtime.block_on(dispatch(command));
    // A call to an outside service may still be blocking a thread.
    runtime.shutdown_background();
    outcome
}

fn server_runtime() -> Builder {
    let mut builder = Builder::new_multi_thread();
    if std::env::var_os("TOKIO_WORKER_THREADS").is_none() {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        builder.worker_threads(cores.min(MAX_WORKER_THREADS));
    }
    builder
}

async fn dispatch(command: Command) -> Result<ExitCode> {
    match command {
        Command::Check(flags) => return check::run(&flags).await,
        Command::Audit(flags) => return audit::run(&flags).await,
        Command::Test(flags) => return test::run(&flags),
        Command::Doctor(flags) => return doctor::run(&flags).await,
        Command::Serve(flags) => serve::run(*flags).await?,
        Command::Quota(flags) => quota::run(&flags).await?,
        Command::Usage(flags) => usage::run(&flags).await?,
        Command::Idle(flags) => idle::run(&flags).await?,
        Command::Ui(flags) => ui::run(&flags).await?,
        Command::Endpoints(flags) => endpoints::run(&flags).await?,
        Command::Cleanup(flags) => cleanup::run(&flags).await?,
        Command::Print(what) => print::run(what).await?,
    }
    Ok(ExitCode::SUCCESS)
}
