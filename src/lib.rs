//! The `admitd` program: everything that does I/O around the policies of `admitd-webhooks`.
//! Its only stable interface is the command line.
//!
//! A module imports only from the rows above it.
//!
//! | Module | |
//! | --- | --- |
//! | `crd`, `outside` | The CRDs that admitd ships; calls to services outside the cluster |
//! | `telemetry` | Metrics and traces |
//! | `kube` | The Kubernetes client: calls, watches and the Lease |
//! | `manifest`, `live` | Objects from files; the view that watches keep |
//! | `quota`, `controller` | The ledger's store, the quotas' status and the meter's writes; the reconcilers |
//! | `leader`, `server`, `report` | The leader's tasks; the listeners; the commands that show figures |
//! | `config`, `ui` | Loading the config; the pages of `admitd ui` |
//! | `check`, `rbac` | The commands that judge; the rights that a config needs |
//! | `doctor` | The checks of an install |
//! | `cli` | Flags, and a file for each command |

mod check;
mod cli;
mod config;
mod controller;
mod crd;
mod doctor;
mod kube;
mod leader;
mod live;
mod manifest;
mod outside;
mod quota;
mod rbac;
mod report;
mod server;
mod telemetry;
mod ui;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use admitd_core::k8s::text::one_line;

/// Runs the command line. The exit code is 0, 1 if something was denied, or 2 on an error.
pub fn main() -> ExitCode {
    // An error here only means that a provider is installed already.
    let _ = admitd_certs::provider().install_default();
    let error = match cli::run() {
        Ok(code) => return code,
        Err(error) => error,
    };
    // The reader of our output has seen enough.
    if is_broken_pipe(&error) {
        return ExitCode::SUCCESS;
    }
    let _ = writeln!(std::io::stderr(), "error: {}", one_line(&format!("{error:#}")));
    ExitCode::from(2)
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    let io_error = error.downcast_ref::<std::io::Error>();
    io_error.is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
}
