//! How costs grow with the number of objects.

use std::process::Command;
use std::time::Instant;

use admitd_testkit::measure::{fleet, heading, median};
use admitd_testkit::objects::service;
use admitd_testkit::{Launch, run as execute};

use crate::BINARY;
use crate::load::{Figures, ask, realistic, send};

pub fn run() {
    let body = realistic(&service("team-0", "chat", 1));
    let servers = [100, 10_000, 100_000].map(|count| {
        let launch = Launch::new(BINARY).state(&fleet(count));
        let started = Instant::now();
        let admitd = launch.start();
        let (startup, url) = (started.elapsed(), format!("https://127.0.0.1:{}/validate", admitd.port));
        assert_eq!(ask(&url, &body).unwrap()["allowed"], true);
        (count, startup, admitd, url)
    });
    let rounds: Vec<_> = (0..5)
        .map(|_| {
            servers
                .each_ref()
                .map(|(.., admitd, url)| send(admitd, url, &body, 100_000))
        })
        .collect();
    heading(
        "With more services in view, loaded from files",
        "services | CPU µs a quota decision | start-up s | MiB",
    );
    for (row, (count, startup, admitd, _)) in servers.iter().enumerate() {
        let Figures { cpu, .. } = Figures::typical(&rounds.iter().map(|round| round[row]).collect::<Vec<_>>());
        println!(
            "| {count} | {cpu:.1} | {:.2} | {:.0} |",
            startup.as_secs_f64(),
            admitd.memory("VmRSS")
        );
    }
}

pub fn check() {
    heading(
        "admitd check, with a file for each hundred services under their quota",
        "manifests | s",
    );
    for count in [10_000, 100_000] {
        let (folder, objects) = (tempfile::tempdir().unwrap(), fleet(count));
        for (index, chunk) in objects.chunks(100).enumerate() {
            let text: String = chunk
                .iter()
                .map(|object| format!("---\n{}", serde_saphyr::to_string(object).unwrap()))
                .collect();
            std::fs::write(folder.path().join(format!("{index}.yaml")), text).unwrap();
        }
        let seconds = [(); 3].map(|()| {
            let started = Instant::now();
            let printed = execute(Command::new(BINARY).arg("check").arg(folder.path()), "").ok();
            assert!(printed.starts_with(&format!("{} checked: 0 denied", objects.len())));
            started.elapsed().as_secs_f64()
        });
        println!("| {} | {:.2} |", objects.len(), median(&seconds));
    }
}
