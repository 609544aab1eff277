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

/// Null if there is no answer.
fn ask(port: u16, path: &str, query: &str) -> Value {
    let url = format!("http://127.0.0.1:{port}/api/v1/{path}");
    let Ok(mut reply) = agent().get(url).query("query", query).call() else {
        return Value::Null;
    };
    serde_json::from_reader(reply.body_mut().as_reader()).unwrap_or_default()
}

impl Prometheus {
    pub fn start(config: &Value) -> Self {
        let folder = TempDir::new().unwrap();
        let port = free_port();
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
        let Some(series) = answer["data"]["result"].as_array() else {
            panic!("{query}: {answer}");
        };
        series.clone()
    }

    /// The rules of the first group.
    pub fn rules(&self) -> Vec<Value> {
        let answer = ask(self.port, "rules", "");
        let rules = answer["data"]["groups"][0]["rules"].as_array();
        rules.cloned().unwrap_or_default()
    }
}
