//! An etcd of one member, and copying its keys to another.

use std::io::BufReader;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use ureq::Agent;

use crate::measure::is_benchmark;
use crate::{Process, agent, free_port, program};

/// A key and its value, both in base64.
pub(crate) struct KeyValue {
    key: Value,
    value: Value,
}

pub(crate) struct Etcd {
    pub url: String,
    agent: Agent,
    process: Process,
}

impl Etcd {
    pub fn start(folder: &Path) -> Self {
        let url = format!("http://127.0.0.1:{}", free_port());
        let peer_url = format!("http://127.0.0.1:{}", free_port());
        let mut command = Command::new(program("etcd"));
        command.current_dir(folder);
        command.args(["--data-dir=etcd", "--log-level=error"]);
        command.args([
            format!("--listen-client-urls={url}"),
            format!("--advertise-client-urls={url}"),
            format!("--listen-peer-urls={peer_url}"),
            format!("--initial-advertise-peer-urls={peer_url}"),
            format!("--initial-cluster=default={peer_url}"),
        ]);
        if !is_benchmark() {
            command.arg("--unsafe-no-fsync");
            command.env("GOGC", "400");
        }
        Self {
            url,
            agent: agent(),
            process: Process::spawn(&mut command, &folder.join("etcd.log")),
        }
    }

    /// All keys but those that expire.
    pub fn dump(&self) -> Vec<KeyValue> {
        // A range from the zero byte to the zero byte means every key.
        let everything = json!({"key": "AA==", "range_end": "AA=="});
        let range = self.call("range", &everything).expect("etcd did not list its keys");
        let mut dump = Vec::new();
        for stored in range["kvs"].as_array().unwrap() {
            if stored["lease"].is_null() {
                dump.push(KeyValue {
                    key: stored["key"].clone(),
                    value: stored["value"].clone(),
                });
            }
        }
        dump
    }

    /// One put for each key, so that each object has a resource version of its own.
    pub fn restore(&mut self, dump: &[KeyValue]) {
        let health = format!("{}/health", self.url);
        self.process.wait_until("etcd", || {
            let reply = self.agent.get(&health).call();
            reply.is_ok_and(|reply| reply.status() == 200)
        });
        for KeyValue { key, value } in dump {
            let put = json!({"key": key, "value": value});
            self.call("put", &put).expect("etcd did not store a key");
        }
    }

    fn call(&self, method: &str, request: &Value) -> Option<Value> {
        let url = format!("{}/v3/kv/{method}", self.url);
        let mut reply = self.agent.post(url).send(request.to_string()).ok()?;
        if reply.status() != 200 {
            return None;
        }
        serde_json::from_reader(BufReader::new(reply.body_mut().as_reader())).ok()
    }
}
