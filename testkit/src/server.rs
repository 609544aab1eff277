//! A running `admitd serve`.

use std::fs;
use std::ops::{Deref, DerefMut};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tempfile::TempDir;
use ureq::Agent;

use crate::objects::{With, named, pod};
use crate::{ControlPlane, Process, agent, wait_for, wait_until};

/// Puts `text` into `config/config.yaml` as the kubelet does: by swapping the symlink `..data`.
pub(crate) fn mount_config(folder: &Path, text: &str) -> PathBuf {
    let root = folder.join("config");
    fs::create_dir_all(&root).unwrap();
    let version = tempfile::Builder::new().prefix("..").tempdir_in(&root).unwrap().keep();
    fs::write(version.join("config.yaml"), text).unwrap();
    symlink(version, root.join("..data_tmp")).unwrap();
    fs::rename(root.join("..data_tmp"), root.join("..data")).unwrap();
    let _ = symlink("..data/config.yaml", root.join("config.yaml"));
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
    pub(crate) fn new(process: Process, port: u16, metrics_port: u16, folder: TempDir) -> Self {
        Self {
            process,
            port,
            metrics_port,
            agent: agent(),
            folder,
        }
    }

    fn probe(agent: &Agent, port: u16, path: &str) -> Option<String> {
        let mut reply = agent.get(format!("http://127.0.0.1:{port}{path}")).call().ok()?;
        let text = reply.body_mut().read_to_string().ok()?;
        if reply.status() != 200 {
            return None;
        }
        Some(text)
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
        let probe = pod("team", "probe").annotated("inference.networking.k8s.io/active-ports", "1");
        for (webhook, kind) in [
            ("mutate/port-discovery", "MutatingWebhookConfiguration"),
            ("validate/port-discovery", "ValidatingWebhookConfiguration"),
        ] {
            let configuration = named("admissionregistration.k8s.io/v1", kind, "", "admitd");
            let stored = plane.until(&configuration, |stored| stored["webhooks"].is_array());
            assert!(
                stored["webhooks"].to_string().contains(webhook),
                "the probe needs the policy port-discovery to be on"
            );
            let calls_to = |replica: &&Self| replica.metric("admitd_admission_requests_total", &[("webhook", webhook)]);
            let calls = || replicas.iter().map(calls_to).sum::<f64>();
            let before = calls();
            wait_until("the API server to call admitd", || {
                plane.dry_run(&probe).is_ok() && calls() > before
            });
        }
    }

    pub fn metrics(&self) -> String {
        Self::probe(&self.agent, self.metrics_port, "/metrics").expect("admitd serves its metrics")
    }

    /// The sum of the series that have these labels; 0 if there is none. The metric must be one that admitd has.
    #[track_caller]
    pub fn metric(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        let metrics = self.metrics();
        assert!(
            is_documented(name) || metrics.contains(&format!("\n{name}")),
            "admitd has no metric {name}"
        );
        let mut sum = 0.0;
        for line in metrics.lines() {
            let Some((series, value)) = line.rsplit_once(' ') else {
                continue;
            };
            let has_name = series.split('{').next() == Some(name);
            let has_label = |(key, wanted): &(&str, &str)| series.contains(&format!("{key}=\"{wanted}\""));
            if has_name && labels.iter().all(has_label) {
                sum += value.parse::<f64>().unwrap();
            }
        }
        sum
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
        let url = format!("https://127.0.0.1:{}{path}", self.port);
        let mut reply = self.agent.post(url).send(body.as_ref()).unwrap();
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
        mount_config(self.folder.path(), &config.to_string());
        self.until_metric("admitd_config_reloads_total", &[], |reloads| reloads > before);
    }

    /// Sends SIGTERM, and waits for a clean exit.
    pub fn stop(&mut self) {
        self.signal("TERM");
        let status = wait_for("admitd to exit", || self.exit_status());
        assert!(status.success());
    }
}

impl Drop for Admitd {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            let last: Vec<&str> = log.lines().rev().take(25).collect();
            for line in last.iter().rev() {
                eprintln!("admitd:{} {line}", self.port);
            }
        }
    }
}

/// Whether the manual lists the metric. One with labels is in no scrape until it has a series.
fn is_documented(metric: &str) -> bool {
    let manual = concat!(
        include_str!("../../docs/server.md"),
        include_str!("../../docs/operations/multi-tenancy.md")
    );
    let name = metric
        .trim_start_matches("admitd_")
        .trim_start_matches("llmkube_gpuquota_");
    manual.contains(&format!("`{name}`"))
}
