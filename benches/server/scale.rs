//! How costs grow with the number of objects.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use admitd_testkit::measure::{fleet, heading, median};
use admitd_testkit::objects::service;
use admitd_testkit::{Admitd, Launch, run as execute};
use serde_json::Value;

use crate::BINARY;
use crate::load::{Figures, ROUNDS, ask, realistic, send};

struct Server {
    services: usize,
    startup: Duration,
    admitd: Admitd,
    url: String,
    runs: Vec<Figures>,
}

impl Server {
    fn start(services: usize) -> Self {
        let launch = Launch::new(BINARY).state(&fleet(services));
        let started = Instant::now();
        let admitd = launch.start();
        Self {
            services,
            startup: started.elapsed(),
            url: format!("https://127.0.0.1:{}/validate", admitd.port),
            admitd,
            runs: Vec::new(),
        }
    }
}

pub fn run() {
    let body = realistic(&service("team-0", "chat", 1));
    let mut servers = Vec::new();
    for services in [100, 10_000, 100_000] {
        let server = Server::start(services);
        assert_eq!(ask(&server.url, &body).unwrap()["allowed"], true);
        servers.push(server);
    }
    for _ in 0..ROUNDS {
        for server in &mut servers {
            server.runs.push(send(&server.admitd, &server.url, &body, 100_000));
        }
    }
    heading(
        "With more services in view, loaded from files",
        "services | CPU µs a quota decision | start-up s | MiB",
    );
    for server in &servers {
        let cpu = Figures::typical(&server.runs).cpu;
        let startup = server.startup.as_secs_f64();
        let mib = server.admitd.memory("VmRSS");
        println!("| {} | {cpu:.1} | {startup:.2} | {mib:.0} |", server.services);
    }
}

fn write_manifests(folder: &Path, objects: &[Value]) {
    for (index, chunk) in objects.chunks(100).enumerate() {
        let mut text = String::new();
        for object in chunk {
            text += "---\n";
            text += &serde_saphyr::to_string(object).unwrap();
        }
        std::fs::write(folder.join(format!("{index}.yaml")), text).unwrap();
    }
}

pub fn check() {
    heading(
        "admitd check, with a file for each hundred services under their quota",
        "manifests | s",
    );
    for count in [10_000, 100_000] {
        let folder = tempfile::tempdir().unwrap();
        let objects = fleet(count);
        write_manifests(folder.path(), &objects);
        let mut seconds = Vec::new();
        for _ in 0..3 {
            let started = Instant::now();
            let printed = execute(Command::new(BINARY).arg("check").arg(folder.path()), "").ok();
            assert!(printed.starts_with(&format!("{} checked: 0 denied", objects.len())));
            seconds.push(started.elapsed().as_secs_f64());
        }
        println!("| {} | {:.2} |", objects.len(), median(&seconds));
    }
}
