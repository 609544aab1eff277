//! Running `admitd serve`.

use std::ffi::OsString;
use std::fs;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;
use ureq::Agent;

use crate::{ControlPlane, Process, agent, free_port, objects, wait_for, wait_until};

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
        let admitd = self
            .clone()
            .kubeconfig(&plane.kubeconfig("admitd"))
            .registering()
            .start();
        Admitd::await_calls(&[&admitd], plane);
        admitd
    }

    pub fn spawn(&self) -> Admitd {
        let (folder, port, metrics_port) = (TempDir::new().unwrap(), free_port(), free_port());
        let mut command = Command::new(&self.binary);
        if let Some(mib) = self.memory_cap_mib {
            command = Command::new("sh");
            command
                .arg("-c")
                .arg(format!(r#"ulimit -d {}; exec "$0" "$@""#, mib << 10))
                .arg(&self.binary);
            command.env("TOKIO_WORKER_THREADS", "2");
        }
        command
            .arg("serve")
            .args(&self.arguments)
            .envs(self.environment.clone());
        // The arguments of the test win over these.
        command
            .env("ADMITD_LISTEN", format!("127.0.0.1:{port}"))
            .env("ADMITD_METRICS_LISTEN", format!("127.0.0.1:{metrics_port}"));
        command
            .env("ADMITD_NAMESPACE", "admitd-system")
            .env("ADMITD_DRAIN_SECONDS", "0");
        command.env("ADMITD_CONFIG", mount(folder.path(), &self.config.to_string()));
        if let Some(state) = &self.state {
            fs::write(folder.path().join("state.yaml"), state).unwrap();
            command.arg("--state").arg(folder.path().join("state.yaml"));
        }
        if self.registers_url {
            command.arg(format!("--register-url=https://127.0.0.1:{port}"));
        }
        let process = Process::spawn(&mut command, &folder.path().join("admitd.log"));
        Admitd {
            process,
            port,
            metrics_port,
            agent: agent(),
            folder,
        }
    }
}

/// Puts `text` into `config/config.yaml` as the kubelet does: by swapping the symlink `..data`.
fn mount(folder: &Path, text: &str) -> PathBuf {
    let root = folder.join("config");
    fs::create_dir_all(&root).unwrap();
    let version = tempfile::Builder::new().prefix("..").tempdir_in(&root).unwrap().keep();
    fs::write(version.join("config.yaml"), text).unwrap();
    std::os::unix::fs::symlink(version, root.join("..data_tmp")).unwrap();
    fs::rename(root.join("..data_tmp"), root.join("..data")).unwrap();
    let _ = std::os::unix::fs::symlink("..data/config.yaml", root.join("config.yaml"));
    root.join("config.yaml")
}

/// A running server. It is killed when this is dropped, and shows its log if a test has failed.
pub struct Admitd {
    process: Process,
    pub port: u16,
    pub metrics_port: u16,
    agent: Agent,
    folder: TempDir,
}

impl Deref for Admitd {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Admitd {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}

impl Admitd {
    fn probe(agent: &Agent, port: u16, path: &str) -> Option<String> {
        let mut reply = agent.get(format!("http://127.0.0.1:{port}{path}")).call().ok()?;
        reply.body_mut().read_to_string().ok().filter(|_| reply.status() == 200)
    }

    pub fn is_ready(&self) -> bool {
        Self::probe(&self.agent, self.metrics_port, "/readyz").is_some()
    }

    pub fn await_ready(&mut self) {
        self.process.wait_until("admitd to be ready", || {
            Self::probe(&self.agent, self.metrics_port, "/readyz").is_some()
        });
    }

    /// Waits until the API server acts on both webhook configurations, which takes it a moment.
    /// The dry runs that show this are admitted, and count as requests.
    pub fn await_calls(replicas: &[&Self], plane: &ControlPlane) {
        let pod = objects::With::annotated(
            &objects::pod("team", "probe"),
            "inference.networking.k8s.io/active-ports",
            "1",
        );
        for (webhook, kind) in [
            ("mutate/port-discovery", "Mutating"),
            ("validate/port-discovery", "Validating"),
        ] {
            let configuration = objects::named(
                "admissionregistration.k8s.io/v1",
                &format!("{kind}WebhookConfiguration"),
                "",
                "admitd",
            );
            let stored = plane.until(&configuration, |stored| stored["webhooks"].is_array());
            assert!(
                stored["webhooks"].to_string().contains(webhook),
                "the probe needs the policy port-discovery to be on"
            );
            let calls = || {
                replicas
                    .iter()
                    .map(|r| r.metric("admitd_admission_requests_total", &[("webhook", webhook)]))
                    .sum::<f64>()
            };
            let before = calls();
            wait_until("the API server to call admitd", || {
                plane.dry_run(&pod).is_ok() && calls() > before
            });
        }
    }

    pub fn metrics(&self) -> String {
        Self::probe(&self.agent, self.metrics_port, "/metrics").unwrap_or_default()
    }

    /// The sum of the series that have these labels; 0 if there is none.
    pub fn metric(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        let value = |line: &str| {
            let (series, value) = line
                .strip_prefix(name)
                .filter(|rest| rest.starts_with(['{', ' ']))?
                .rsplit_once(' ')?;
            labels
                .iter()
                .all(|(key, wanted)| series.contains(&format!("{key}=\"{wanted}\"")))
                .then(|| value.parse::<f64>().unwrap())
        };
        self.metrics()
            .lines()
            .filter_map(value)
            .fold(0.0, |sum, value| sum + value)
    }

    #[track_caller]
    pub fn until_metric(&self, name: &str, labels: &[(&str, &str)], holds: impl Fn(f64) -> bool) {
        wait_until(&format!("{name} {labels:?}"), || holds(self.metric(name, labels)));
    }

    #[track_caller]
    pub fn until_logged(&self, words: &str) {
        wait_until(&format!("{words:?} in the log"), || self.log().contains(words));
    }

    /// Posts a body, and returns the status and the text of the answer.
    pub fn post(&self, path: &str, body: impl AsRef<[u8]>) -> (u16, String) {
        let mut reply = self
            .agent
            .post(format!("https://127.0.0.1:{}{path}", self.port))
            .send(body.as_ref())
            .unwrap();
        (reply.status().as_u16(), reply.body_mut().read_to_string().unwrap())
    }

    /// The `response` to a review.
    #[track_caller]
    pub fn review(&self, path: &str, review: &Value) -> Value {
        let (status, text) = self.post(path, review.to_string());
        assert_eq!(status, 200, "{text}");
        serde_json::from_str::<Value>(&text).unwrap()["response"].take()
    }

    /// Swaps the config file, and waits until the server has taken it up or refused it.
    pub fn reconfigure(&self, config: impl ToString) {
        let before = self.metric("admitd_config_reloads_total", &[]);
        mount(self.folder.path(), &config.to_string());
        self.until_metric("admitd_config_reloads_total", &[], |reloads| reloads > before);
    }

    /// Sends SIGTERM, and waits for a clean exit.
    pub fn stop(&mut self) {
        self.signal("TERM");
        assert!(wait_for("admitd to exit", || self.exit_status()).success());
    }
}

impl Drop for Admitd {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            let last: Vec<&str> = log.lines().rev().take(25).collect();
            last.iter()
                .rev()
                .for_each(|line| eprintln!("admitd:{} {line}", self.port));
        }
    }
}
