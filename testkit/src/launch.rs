//! Starting `admitd serve`.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::server::mount_config;
use crate::{Admitd, ControlPlane, Process, free_port};

/// How to start a server. Starting it twice gives two replicas.
#[derive(Clone)]
pub struct Launch {
    binary: PathBuf,
    arguments: Vec<OsString>,
    environment: Vec<(String, String)>,
    config: Value,
    state: Option<String>,
    registers_url: bool,
    memory_cap_mib: Option<u32>,
}

impl Launch {
    pub fn new(binary: impl Into<PathBuf>) -> Self {
        Self {
            binary: binary.into(),
            arguments: Vec::new(),
            environment: vec![("NO_PROXY".into(), "*".into())],
            config: json!({}),
            state: None,
            registers_url: false,
            memory_cap_mib: None,
        }
    }

    pub fn args<A: Into<OsString>>(mut self, arguments: impl IntoIterator<Item = A>) -> Self {
        self.arguments.extend(arguments.into_iter().map(Into::into));
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.environment.push((name.into(), value.into()));
        self
    }

    pub fn config(self, config: Value) -> Self {
        Self { config, ..self }
    }

    /// Without a cluster, and with these objects in its view.
    pub fn state(self, objects: &[Value]) -> Self {
        Self {
            state: Some(objects.iter().map(|object| format!("---\n{object}\n")).collect()),
            ..self
        }
    }

    pub fn kubeconfig(self, path: &Path) -> Self {
        self.args([Path::new("--kubeconfig"), path])
    }

    /// Registers its own address.
    pub fn registering(self) -> Self {
        Self {
            registers_url: true,
            ..self
        }
    }

    /// Takes the reviews that a test posts straight to it for the API server's.
    pub fn trusting_all_callers(self) -> Self {
        self.args(["--allow-unauthenticated"])
    }

    /// With a limit on its heap and stacks, at which an allocation aborts it.
    pub fn memory_cap(self, mib: u32) -> Self {
        Self {
            memory_cap_mib: Some(mib),
            ..self
        }
    }

    /// Starts it, and waits until it is ready.
    pub fn start(&self) -> Admitd {
        let mut admitd = self.spawn();
        admitd.await_ready();
        admitd
    }

    /// Starts it as the webhook of `plane`, and waits until the API server calls it.
    pub fn start_behind(&self, plane: &ControlPlane) -> Admitd {
        let launch = self.clone().kubeconfig(&plane.kubeconfig("admitd"));
        let admitd = launch.registering().start();
        Admitd::await_calls(&[&admitd], plane);
        admitd
    }

    pub fn spawn(&self) -> Admitd {
        let folder = TempDir::new().unwrap();
        let port = free_port();
        let metrics_port = free_port();
        let mut command = self.command();
        command.arg("serve").args(&self.arguments);
        command.envs(self.environment.clone());
        // The arguments of the test win over these.
        command.env("ADMITD_LISTEN", format!("127.0.0.1:{port}"));
        command.env("ADMITD_METRICS_LISTEN", format!("127.0.0.1:{metrics_port}"));
        command.env("ADMITD_NAMESPACE", "admitd-system");
        command.env("ADMITD_DRAIN_SECONDS", "0");
        command.env("ADMITD_CONFIG", mount_config(folder.path(), &self.config.to_string()));
        if let Some(state) = &self.state {
            let path = folder.path().join("state.yaml");
            fs::write(&path, state).unwrap();
            command.arg("--state").arg(path);
        }
        if self.registers_url {
            command.arg(format!("--register-url=https://127.0.0.1:{port}"));
        }
        let process = Process::spawn(&mut command, &folder.path().join("admitd.log"));
        Admitd::new(process, port, metrics_port, folder)
    }

    /// The same, with another build of admitd.
    pub(crate) fn binary(self, binary: impl Into<PathBuf>) -> Self {
        Self {
            binary: binary.into(),
            ..self
        }
    }

    /// The binary, under its memory cap if it has one.
    fn command(&self) -> Command {
        let Some(mib) = self.memory_cap_mib else {
            return Command::new(&self.binary);
        };
        let script = format!(r#"ulimit -d {}; exec "$0" "$@""#, mib * 1024);
        let mut command = Command::new("sh");
        command.args(["-c", &script]).arg(&self.binary);
        command.env("TOKIO_WORKER_THREADS", "2");
        command
    }
}
