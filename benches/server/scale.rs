//! How costs grow with the number of objects.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use admitd_testkit::measure::{fleet, gpu_node, heading, median, organisation, quota_tree, running_pods};
use admitd_testkit::objects::{With, gpu_pod, owned_by, quota, service, with_two_models};
use admitd_testkit::{Admitd, Launch, run as execute};
use serde_json::{Value, json};

use crate::load::{Figures, ROUNDS, ask, realistic, send};
use crate::program_to_measure;

struct Server {
    /// How many it has of what the table varies.
    count: usize,
    startup: Duration,
    admitd: Admitd,
    url: String,
    runs: Vec<Figures>,
}

impl Server {
    fn start(count: usize, state: &[Value]) -> Self {
        Self::launch(count, &Launch::new(program_to_measure()).state(state))
    }

    fn launch(count: usize, launch: &Launch) -> Self {
        let started = Instant::now();
        let admitd = launch.start();
        Self {
            count,
            startup: started.elapsed(),
            url: format!("https://127.0.0.1:{}/validate", admitd.port),
            admitd,
            runs: Vec::new(),
        }
    }
}

fn compare(servers: Vec<Server>) {
    compare_on(&service("team-0", "chat", 1), servers);
}

/// Prints a row for each server, which must admit `object`.
fn compare_on(object: &Value, mut servers: Vec<Server>) {
    let body = realistic(object);
    for server in &servers {
        assert_eq!(ask(&server.url, &body).unwrap()["allowed"], true);
    }
    for _ in 0..ROUNDS {
        for server in &mut servers {
            server.runs.push(send(&server.admitd, &server.url, &body, 100_000));
        }
    }
    for server in &servers {
        let cpu = Figures::typical(&server.runs).cpu;
        let startup = server.startup.as_secs_f64();
        let mib = server.admitd.memory("VmRSS");
        println!("| {} | {cpu:.1} | {startup:.2} | {mib:.0} |", server.count);
    }
}

pub fn run() {
    heading(
        "With more services in view, loaded from files",
        "services | CPU µs a quota decision | start-up s | MiB",
    );
    compare(
        [100, 10_000, 100_000]
            .map(|services| Server::start(services, &fleet(services)))
            .into(),
    );

    heading(
        "With more selector quotas, each over five namespaces of one service",
        "quotas | CPU µs a quota decision | start-up s | MiB",
    );
    compare(
        [1, 1000]
            .map(|quotas| Server::start(quotas, &organisation(quotas, 5 * quotas, 5 * quotas)))
            .into(),
    );
}

pub fn tree() {
    heading(
        "With two models and 5,000 namespaces, under one ClusterGPUQuota or a tree four deep",
        "quotas | CPU µs a quota decision | start-up s | MiB",
    );
    let launch = |is_deep| {
        Launch::new(program_to_measure())
            .config(with_two_models())
            .state(&quota_tree(5000, is_deep))
    };
    compare(vec![
        Server::launch(1, &launch(false)),
        Server::launch(1000, &launch(true)),
    ]);
}

pub fn pods() {
    heading(
        "With more GPU Pods in one namespace, loaded from files",
        "Pods | CPU µs to admit a Pod | CPU µs to deny one | start-up s | MiB",
    );
    let servers = [100, 50_000].map(|count| {
        let mut state = running_pods(count);
        state.push(quota("team", count as u32 + 1));
        Server::launch(count, &Launch::new(program_to_measure()).state(&state))
    });
    let replica_set = running_pods(10).pop().unwrap();
    let bodies = [1, 2].map(|gpus| realistic(&owned_by(&gpu_pod("team", "next", gpus), &replica_set)));
    let mut runs = [[const { Vec::new() }; 2], [const { Vec::new() }; 2]];
    for _ in 0..ROUNDS {
        for (server, runs) in servers.iter().zip(&mut runs) {
            assert_eq!(ask(&server.url, &bodies[0]).unwrap()["allowed"], true);
            assert!(
                ask(&server.url, &bodies[1])
                    .unwrap()
                    .to_string()
                    .contains("web-0 needs 12 GPUs")
            );
            for (body, runs) in bodies.iter().zip(runs) {
                runs.push(send(&server.admitd, &server.url, body, 30_000));
            }
        }
    }
    for (server, runs) in servers.iter().zip(runs) {
        let [admit, deny] = runs.map(|runs| Figures::typical(&runs).cpu);
        let startup = server.startup.as_secs_f64();
        let mib = server.admitd.memory("VmRSS");
        println!(
            "| {} | {admit:.1} | {deny:.1} | {startup:.2} | {mib:.0} |",
            server.count
        );
    }
}

pub fn nodes() {
    heading(
        "With more GPU Nodes of 100 labels, loaded from files",
        "Nodes | CPU µs to admit a Pod that selects a pool | start-up s | MiB",
    );
    let server = |count| {
        let mut state: Vec<Value> = (0..count).map(gpu_node).collect();
        state.push(quota("team", 8));
        Server::launch(
            count,
            &Launch::new(program_to_measure())
                .config(with_two_models())
                .state(&state),
        )
    };
    let pod = gpu_pod("team", "next", 1).with_spec(json!({"nodeSelector": {"pool": "pool-1"}}));
    compare_on(&pod, vec![server(10), server(5000)]);
}

pub fn write_manifests(folder: &Path, objects: &[Value]) {
    for (index, chunk) in objects.chunks(100).enumerate() {
        let mut text = String::new();
        for object in chunk {
            text += "---\n";
            text += &serde_saphyr::to_string(object).unwrap();
        }
        std::fs::write(folder.join(format!("{index}.yaml")), text).unwrap();
    }
}

/// The median seconds of three runs of a command over `objects` manifests in `folder`.
pub fn seconds(arguments: &[&str], folder: &Path, objects: usize) -> f64 {
    let mut seconds = Vec::new();
    for _ in 0..3 {
        let started = Instant::now();
        let printed = execute(Command::new(program_to_measure()).args(arguments).arg(folder), "").ok();
        assert!(
            printed.starts_with(&format!("{objects} checked: 0 denied")),
            "{printed}"
        );
        seconds.push(started.elapsed().as_secs_f64());
    }
    median(&seconds)
}

pub fn check() {
    heading(
        "Offline, in files of a hundred manifests, under 1,000 selector quotas over 5,000 namespaces",
        "services | check s | audit s",
    );
    for services in [10_000, 50_000, 100_000] {
        const QUOTAS: usize = 1000;
        let folder = tempfile::tempdir().unwrap();
        let objects = organisation(QUOTAS, 5000, services);
        write_manifests(folder.path(), &objects);
        let check = seconds(&["check"], folder.path(), objects.len());
        // No policy guards Namespaces, so an audit passes over them.
        let audit = seconds(&["audit", "--state"], folder.path(), services + QUOTAS);
        println!("| {services} | {check:.2} | {audit:.2} |");
    }
}
