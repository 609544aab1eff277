//! admitd, OPA and the floor under the same load, with 10,000 services in view.

use std::fs;
use std::path::Path;
use std::process::Command;

use admitd_testkit::measure::{fleet, heading};
use admitd_testkit::objects::{isvc, ray_pod, service};
use admitd_testkit::tls::identity;
use admitd_testkit::{Launch, Process, free_port, program};
use serde_json::{Value, json};

use crate::load::{Figures, ROUNDS, ask, realistic, send};
use crate::{floor, program_to_measure};

/// A server other than admitd.
struct Peer {
    process: Process,
    url: String,
}

impl Peer {
    fn start(command: &mut Command, log: &Path, port: u16) -> Self {
        let mut process = Process::spawn(command, log);
        let url = format!("https://127.0.0.1:{port}/");
        process.wait_until("it to listen", || ask(&url, &realistic(&isvc("a", "a"))).is_some());
        Self { process, url }
    }

    fn opa(folder: &Path, objects: &[Value]) -> Self {
        let (_, leaf) = identity("localhost");
        fs::write(folder.join("data.json"), opa_data(objects).to_string()).unwrap();
        fs::write(folder.join("policy.rego"), include_str!("policy.rego")).unwrap();
        fs::write(folder.join("crt"), leaf.certificate).unwrap();
        fs::write(folder.join("key"), leaf.key).unwrap();
        let port = free_port();
        let mut command = Command::new(program("opa"));
        command.current_dir(folder);
        command.args(["run", "--server", "--skip-version-check", "--log-level=error"]);
        command.args(["--tls-cert-file=crt", "--tls-private-key-file=key"]);
        command.args([&format!("--addr=127.0.0.1:{port}"), "policy.rego", "data.json"]);
        Self::start(&mut command, &folder.join("opa.log"), port)
    }

    fn floor(folder: &Path) -> Self {
        let port = free_port();
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args([floor::ROLE, &port.to_string()]);
        Self::start(&mut command, &folder.join("floor.log"), port)
    }

    fn endpoint(&self) -> Endpoint<'_> {
        Endpoint {
            server: &self.process,
            url: self.url.clone(),
        }
    }
}

fn opa_data(objects: &[Value]) -> Value {
    let mut data = json!({});
    for object in objects {
        let namespace = object["metadata"]["namespace"].as_str().unwrap();
        let name = object["metadata"]["name"].as_str().unwrap();
        if object["kind"] == "GPUQuota" {
            data["quotas"][namespace] = object["spec"].clone();
        } else {
            data["services"][namespace][name] = object.clone();
        }
    }
    data
}

struct Endpoint<'a> {
    server: &'a Process,
    url: String,
}

/// A row of the table: one review, sent `count` times in each round.
struct Row<'a> {
    title: &'static str,
    endpoint: &'a Endpoint<'a>,
    review: &'a str,
    count: usize,
    /// Whether the row above has OPA's figures for the same review.
    follows_opa: bool,
    runs: Vec<Figures>,
}

impl<'a> Row<'a> {
    fn new(title: &'static str, endpoint: &'a Endpoint, review: &'a str, count: usize) -> Self {
        Self {
            title,
            endpoint,
            review,
            count,
            follows_opa: false,
            runs: Vec::new(),
        }
    }

    fn after_opa(mut self) -> Self {
        self.follows_opa = true;
        self
    }

    fn measure(&mut self) {
        let Endpoint { server, url } = self.endpoint;
        self.runs.push(send(server, url, self.review, self.count));
    }
}

pub fn run() {
    let folder = tempfile::tempdir().unwrap();
    let objects = fleet(10_000);
    let config = json!({"policies": {"ray-tls": {"image": "busybox"}}});
    let admitd = Launch::new(program_to_measure()).state(&objects).config(config).start();
    let opa = Peer::opa(folder.path(), &objects);
    let floor = Peer::floor(folder.path());

    let webhook = |path: &str| Endpoint {
        server: &admitd,
        url: format!("https://127.0.0.1:{}{path}", admitd.port),
    };
    let validate = webhook("/validate");
    let mutate = webhook("/mutate/ray-tls");
    let opa = opa.endpoint();
    let floor = floor.endpoint();

    let named = realistic(&isvc("other", "chat"));
    let misnamed = realistic(&isvc("other", "7b"));
    let fits = realistic(&service("team-50", "chat", 28));
    let overruns = realistic(&service("team-50", "chat", 29));
    let ray = realistic(&ray_pod("other", "head"));
    for url in [&validate.url, &opa.url] {
        for (review, allowed) in [(&named, true), (&misnamed, false), (&fits, true), (&overruns, false)] {
            let response = ask(url, review).unwrap();
            assert_eq!(response["allowed"] == true, allowed, "{url}");
        }
        let denial = ask(url, &overruns).unwrap();
        let message = denial["status"]["message"].as_str().unwrap();
        assert!(message.contains("chat needs 29 GPUs") && message.contains("100 are used"));
    }
    assert!(ask(&mutate.url, &ray).unwrap()["patch"].is_string());

    let mut rows = [
        Row::new("floor | nothing parsed", &floor, &named, 100_000),
        Row::new("OPA | name rule", &opa, &named, 10_000),
        Row::new("admitd | name rule", &validate, &named, 100_000).after_opa(),
        Row::new("OPA | quota decision", &opa, &fits, 3_000),
        Row::new("admitd | quota decision", &validate, &fits, 100_000).after_opa(),
        Row::new("OPA | denial, not logged", &opa, &misnamed, 10_000),
        Row::new("admitd | denial, logged", &validate, &misnamed, 50_000).after_opa(),
        Row::new("admitd | Ray Pod patch, logged", &mutate, &ray, 20_000),
    ];
    for _ in 0..ROUNDS {
        for row in &mut rows {
            row.measure();
        }
    }
    print(&rows);
}

fn print(rows: &[Row]) {
    heading(
        "Beside the peers",
        "server | review | CPU µs | OPA's CPU ÷ this | reviews/s | p50 µs | p99 µs | MiB",
    );
    let mut cpu_above = 0.0;
    for row in rows {
        let Figures {
            cpu,
            per_second,
            p50,
            p99,
        } = Figures::typical(&row.runs);
        let ratio = if row.follows_opa {
            format!("{:.1}", cpu_above / cpu)
        } else {
            String::new()
        };
        let title = row.title;
        let mib = row.endpoint.server.memory("VmRSS");
        println!("| {title} | {cpu:.1} | {ratio} | {per_second:.0} | {p50:.0} | {p99:.0} | {mib:.0} |");
        cpu_above = cpu;
    }
}
