//! A real Prometheus.

use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::{Process, agent, free_port, program};

pub struct Prometheus {
    port: u16,
    _process: Process,
    _folder: TempDir,
}

fn ask(port: u16, path: &str, query: &str) -> Value {
    let reply = agent()
        .get(format!("http://127.0.0.1:{port}/api/v1/{path}"))
        .query("query", query)
        .call();
    reply
        .ok()
        .and_then(|mut reply| serde_json::from_reader(reply.body_mut().as_reader()).ok())
        .unwrap_or_default()
}

impl Prometheus {
    pub fn start(config: &Value) -> Self {
        let (folder, port) = (TempDir::new().unwrap(), free_port());
        std::fs::write(folder.path().join("prometheus.yml"), config.to_string()).unwrap();
        let mut command = Command::new(program("prometheus"));
        command
            .current_dir(&folder)
            .arg(format!("--web.listen-address=127.0.0.1:{port}"));
        let mut process = Process::spawn(&mut command, &folder.path().join("log"));
        process.wait_until("Prometheus", || ask(port, "query", "1")["status"] == "success");
        Self {
            port,
            _process: process,
            _folder: folder,
        }
    }

    /// The series of a query, which must parse.
    #[track_caller]
    pub fn query(&self, query: &str) -> Vec<Value> {
        let answer = ask(self.port, "query", query);
        answer["data"]["result"]
            .as_array()
            .unwrap_or_else(|| panic!("{query}: {answer}"))
            .clone()
    }

    /// The rules of the first group.
    pub fn rules(&self) -> Vec<Value> {
        ask(self.port, "rules", "")["data"]["groups"][0]["rules"]
            .as_array()
            .cloned()
            .unwrap_or_default()
    }
}
