//! The `admitd` program: everything that does I/O around the policies of `admitd-webhooks`.
//! Its only stable interface is the command line.

mod cli;
mod cluster;
mod commands;
mod config;
mod files;
mod grant;
mod ledger;
mod live;
mod manifest;
mod metrics;
mod offline;
mod outside;
mod quota_status;
mod rbac;
mod reconcile;
mod reconcilers;
mod registration;
mod report;
mod runtimes;
mod server;
mod serving_api;
mod tls;
mod traces;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use clap::Parser;

/// Runs the command line. The exit code is 0, 1 if something was denied, or 2 on an error.
pub fn main() -> ExitCode {
    // An error here only means that a provider is installed already.
    let _ = admitd_certs::provider().install_default();
    match commands::run(cli::Cli::parse().command) {
        Ok(code) => code,
        // The reader of our output has seen enough.
        Err(error) if error.downcast_ref::<std::io::Error>().is_some_and(|e| e.kind() == ErrorKind::BrokenPipe) => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            let _ = writeln!(std::io::stderr(), "error: {}", admitd_webhooks::text::one_line(&format!("{error:#}")));
            ExitCode::from(2)
        }
    }
}
