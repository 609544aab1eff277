//! admitd, OPA and the floor under the same load, with 10,000 services in view.

use std::fs;
use std::path::Path;
use std::process::Command;

use admitd_testkit::measure::{fleet, heading};
use admitd_testkit::objects::{isvc, ray_pod, service};
use admitd_testkit::tls::identity;
use admitd_testkit::{Launch, Process, free_port, program};
use serde_json::{Value, json};

use crate::load::{Figures, ask, realistic, send};
use crate::{BINARY, floor};

const ROUNDS: usize = 5;

fn listening(command: &mut Command, log: &Path, port: u16) -> (Process, String) {
    let (mut process, url) = (Process::spawn(command, log), format!("https://127.0.0.1:{port}/"));
    process.wait_until("it to listen", || ask(&url, &realistic(&isvc("a", "a"))).is_some());
    (process, url)
}

fn opa(folder: &Path, objects: &[Value]) -> (Process, String) {
    let mut data = json!({});
    for object in objects {
        let [namespace, name] = ["namespace", "name"].map(|key| object["metadata"][key].as_str().unwrap());
        match object["kind"].as_str() {
            Some("GPUQuota") => data["quotas"][namespace] = object["spec"].clone(),
            _ => data["services"][namespace][name] = object.clone(),
        }
    }
    let (leaf, port) = (identity("localhost").1, free_port());
    for (name, text) in [
        ("data.json", data.to_string()),
        ("policy.rego", include_str!("policy.rego").into()),
        ("crt", leaf.certificate),
        ("key", leaf.key),
    ] {
        fs::write(folder.join(name), text).unwrap();
    }
    let mut command = Command::new(program("opa"));
    command.current_dir(folder).args([
        "run",
        "--server",
        "--skip-version-check",
        "--log-level=error",
        "--tls-cert-file=crt",
        "--tls-private-key-file=key",
    ]);
    listening(
        command.args([&format!("--addr=127.0.0.1:{port}"), "policy.rego", "data.json"]),
        &folder.join("opa.log"),
        port,
    )
}

pub fn run() {
    let (folder, objects, port) = (tempfile::tempdir().unwrap(), fleet(10_000), free_port());
    let admitd = Launch::new(BINARY)
        .state(&objects)
        .config(json!({"policies": {"ray-tls": {"image": "busybox"}}}))
        .start();
    let [validate, mutate] = ["validate", "mutate"].map(|path| format!("https://127.0.0.1:{}/{path}", admitd.port));
    let (opa, opa_url) = opa(folder.path(), &objects);
    let mut command = Command::new(std::env::current_exe().unwrap());
    let (floor, floor_url) = listening(
        command.args([floor::ROLE, &port.to_string()]),
        &folder.path().join("floor.log"),
        port,
    );

    let [named, misnamed, fits, overruns, ray] = [
        isvc("other", "chat"),
        isvc("other", "7b"),
        service("team-50", "chat", 28),
        service("team-50", "chat", 29),
        ray_pod("other", "head"),
    ]
    .map(|object| realistic(&object));
    for url in [&validate, &opa_url] {
        let said = |body| ask(url, body).unwrap();
        assert_eq!(
            [&named, &misnamed, &fits, &overruns].map(|body| said(body)["allowed"] == true),
            [true, false, true, false],
            "{url}"
        );
        assert!(
            said(&overruns)["status"]["message"]
                .as_str()
                .unwrap()
                .contains("chat needs 29 GPUs, 100 are used")
        );
    }
    assert!(ask(&mutate, &ray).unwrap()["patch"].is_string());

    // A title, a server, its URL, a review, how many to send, and the row to compare with.
    type Row<'a> = (&'a str, &'a Process, &'a str, &'a str, usize, Option<usize>);
    let rows: [Row; 8] = [
        ("floor | nothing parsed", &floor, &floor_url, &named, 100_000, None),
        ("OPA | name rule", &opa, &opa_url, &named, 10_000, None),
        ("admitd | name rule", &admitd, &validate, &named, 100_000, Some(1)),
        ("OPA | quota decision", &opa, &opa_url, &fits, 3_000, None),
        ("admitd | quota decision", &admitd, &validate, &fits, 100_000, Some(3)),
        ("OPA | denial, not logged", &opa, &opa_url, &misnamed, 10_000, None),
        (
            "admitd | denial, logged",
            &admitd,
            &validate,
            &misnamed,
            50_000,
            Some(5),
        ),
        ("admitd | Ray Pod patch, logged", &admitd, &mutate, &ray, 20_000, None),
    ];
    // In turns, so that a slow spell of the machine hits all alike.
    let rounds: Vec<_> = (0..ROUNDS)
        .map(|_| rows.map(|(_, server, url, body, count, _)| send(server, url, body, count)))
        .collect();
    let figures = |row: usize| Figures::typical(&rounds.iter().map(|round| round[row]).collect::<Vec<_>>());
    heading(
        "Beside the peers",
        "server | review | CPU µs | OPA's CPU ÷ this | reviews/s | p50 µs | p99 µs | MiB",
    );
    for (row, (title, server, .., rival)) in rows.iter().enumerate() {
        let Figures {
            cpu,
            per_second,
            p50,
            p99,
        } = figures(row);
        let ratio = rival
            .map(|rival| format!("{:.1}", figures(rival).cpu / cpu))
            .unwrap_or_default();
        println!(
            "| {title} | {cpu:.1} | {ratio} | {per_second:.0} | {p50:.0} | {p99:.0} | {:.0} |",
            server.memory("VmRSS")
        );
    }
}
