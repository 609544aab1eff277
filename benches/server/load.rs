//! Reviews, and h2load to send them: TLS, HTTP/1.1, 16 connections.

use std::process::Command;
use std::time::Instant;

use admitd_testkit::measure::{median, percentile};
use admitd_testkit::objects::{With, review};
use admitd_testkit::{Process, agent, program, run};
use serde_json::{Value, json};

/// The review of `object` as `kubectl apply` would cause it, brought to 2.6 KB by its `managedFields`.
pub fn realistic(object: &Value) -> String {
    let object = object
        .annotated("kubectl.kubernetes.io/last-applied-configuration", &object.to_string())
        .labelled("app.kubernetes.io/name", "chat");
    let mut fields = json!({});
    let mut count = 0;
    loop {
        let body = review_with_fields(&object, &fields);
        if body.len() >= 2600 {
            return body;
        }
        fields[format!("f:setting{count}")] = json!({});
        count += 1;
    }
}

fn review_with_fields(object: &Value, fields: &Value) -> String {
    let metadata = json!({
        "uid": "6b1f0c52-93a4-4c4e-8d0e-2f6a1c7e5b90",
        "generation": 1,
        "creationTimestamp": "2026-01-01T00:00:00Z",
        "managedFields": [{
            "manager": "kubectl-client-side-apply",
            "operation": "Update",
            "fieldsType": "FieldsV1",
            "fieldsV1": {"f:spec": fields},
        }],
    });
    let mut body = review(&object.with(json!({"metadata": metadata})), None);
    let request = &mut body["request"];
    request["requestKind"] = request["kind"].clone();
    request["requestResource"] = request["resource"].clone();
    request["options"] = json!({
        "kind": "CreateOptions",
        "apiVersion": "meta.k8s.io/v1",
        "fieldManager": "kubectl-client-side-apply",
        "fieldValidation": "Strict",
    });
    body.to_string()
}

/// The `response` of the server at `url` to one review.
pub fn ask(url: &str, body: &str) -> Option<Value> {
    let mut reply = agent()
        .post(url)
        .header("content-type", "application/json")
        .send(body)
        .ok()?;
    let mut review: Value = serde_json::from_reader(reply.body_mut().as_reader()).ok()?;
    Some(review["response"].take())
}

/// How many times each load is sent. Loads take turns, so that a slow spell of the machine hits all alike.
pub const ROUNDS: usize = 5;

#[derive(Clone, Copy)]
pub struct Figures {
    /// The server's, for each review, in µs.
    pub cpu: f64,
    pub per_second: f64,
    /// In µs.
    pub p50: f64,
    pub p99: f64,
}

impl Figures {
    /// The median of each figure.
    pub fn typical(runs: &[Self]) -> Self {
        let median_of = |figure: fn(&Self) -> f64| {
            let samples: Vec<f64> = runs.iter().map(figure).collect();
            median(&samples)
        };
        Self {
            cpu: median_of(|run| run.cpu),
            per_second: median_of(|run| run.per_second),
            p50: median_of(|run| run.p50),
            p99: median_of(|run| run.p99),
        }
    }
}

/// Sends `count` reviews, as fast as they are answered.
pub fn send(server: &Process, url: &str, body: &str, count: usize) -> Figures {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("review"), body).unwrap();
    let mut h2load = Command::new(program("h2load"));
    h2load.current_dir(&folder).args([
        "--h1",
        "--clients=16",
        "--data=review",
        "--log-file=log",
        "--connection-active-timeout=120",
    ]);
    h2load.args([
        "--header=content-type: application/json",
        &format!("--requests={count}"),
        url,
    ]);
    let cpu_before = server.cpu_time();
    let started = Instant::now();
    run(&mut h2load, "").ok();
    let cpu = server.cpu_time() - cpu_before;
    let took = started.elapsed();

    let log = std::fs::read_to_string(folder.path().join("log")).unwrap();
    let answered = log.lines().filter_map(|line| line.split_once("\t200\t"));
    let micros: Vec<f64> = answered.map(|(_, duration)| duration.parse().unwrap()).collect();
    assert_eq!(micros.len(), count, "not every review was answered");

    Figures {
        cpu: cpu.as_secs_f64() * 1e6 / count as f64,
        per_second: count as f64 / took.as_secs_f64(),
        p50: percentile(&micros, 0.5),
        p99: percentile(&micros, 0.99),
    }
}
