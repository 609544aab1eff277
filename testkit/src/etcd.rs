//! An etcd of one member, and saving and restoring its keys.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::Deserialize;
use serde_json::{Value, json};
use ureq::Agent;

use crate::measure::is_benchmark;
use crate::{Process, agent, free_port, program};

/// An answer holds at most 4 MiB, and an operator's CRD can be a tenth of that.
const VALUES_IN_A_PAGE: usize = 20;

/// Values by their keys, both in base64.
pub(crate) type Dump = BTreeMap<String, String>;

#[derive(Deserialize)]
struct Range {
    #[serde(default)]
    kvs: Vec<KeyValue>,
    #[serde(default)]
    more: bool,
}

#[derive(Deserialize)]
struct KeyValue {
    key: String,
    #[serde(default)]
    value: String,
}

pub(crate) struct Etcd {
    pub url: String,
    agent: Agent,
    pub process: Process,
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

    pub fn await_health(&mut self) {
        let health = format!("{}/health", self.url);
        self.process.wait_until("etcd", || {
            let reply = self.agent.get(&health).call();
            reply.is_ok_and(|reply| reply.status() == 200)
        });
    }

    /// Every object.
    pub fn dump(&self) -> Dump {
        let pairs = self.range(false).into_iter();
        pairs.map(|pair| (pair.key, pair.value)).collect()
    }

    /// The key of every object, as text.
    pub fn keys(&self) -> Vec<String> {
        let decode = |pair: KeyValue| String::from_utf8(BASE64_STANDARD.decode(pair.key).unwrap()).unwrap();
        self.range(true).into_iter().map(decode).collect()
    }

    /// Makes it hold `dump` and no other object. Returns how many keys that changed.
    /// Each gets a call of its own, and so a resource version of its own.
    pub fn restore(&self, dump: &Dump) -> usize {
        let mut changed = 0;
        for KeyValue { key, .. } in self.range(true) {
            if !dump.contains_key(&key) {
                self.call("deleterange", &json!({"key": key}));
                changed += 1;
            }
        }
        // Values are read only now, since a page of a test's own objects may be too large for an answer.
        let stored = self.dump();
        for (key, value) in dump {
            if stored.get(key) != Some(value) {
                self.call("put", &json!({"key": key, "value": value}));
                changed += 1;
            }
        }
        changed
    }

    fn range(&self, keys_only: bool) -> Vec<KeyValue> {
        // `0` is the byte after `/`.
        let mut from = b"/registry/".to_vec();
        let end = BASE64_STANDARD.encode("/registry0");
        let limit = (!keys_only).then_some(VALUES_IN_A_PAGE);
        let mut pairs = Vec::new();
        loop {
            let key = BASE64_STANDARD.encode(&from);
            let request = json!({"key": key, "range_end": end, "keys_only": keys_only, "limit": limit});
            let page: Range = serde_json::from_slice(&self.call("range", &request)).unwrap();
            pairs.extend(page.kvs);
            if !page.more {
                return pairs;
            }
            // The least key after the last one.
            from = BASE64_STANDARD.decode(&pairs.last().unwrap().key).unwrap();
            from.push(0);
        }
    }

    fn call(&self, method: &str, request: &Value) -> Vec<u8> {
        let url = format!("{}/v3/kv/{method}", self.url);
        let mut reply = self.agent.post(url).send(request.to_string()).unwrap();
        assert_eq!(reply.status(), 200, "etcd refused a {method}");
        reply.body_mut().with_config().read_to_vec().unwrap()
    }
}
