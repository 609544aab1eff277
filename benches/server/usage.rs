//! `admitd usage` over a year of records, as `kubectl get` exports them.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use admitd_testkit::measure::{heading, median};
use admitd_testkit::objects::past_usage;
use serde_json::json;

use crate::program_to_measure;

const WORKLOADS: usize = 10;

/// Seconds, and the peak of resident MiB.
fn measure(command: &mut Command) -> (f64, f64) {
    let started = Instant::now();
    let mut child = command.stdout(Stdio::null()).spawn().unwrap();
    let mut peak = 0.0_f64;
    while child.try_wait().unwrap().is_none() {
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        let kib = line.and_then(|line| line.trim().trim_end_matches(" kB").parse().ok());
        peak = peak.max(kib.unwrap_or(0.0) / 1024.0);
        std::thread::sleep(Duration::from_millis(2));
    }
    assert!(child.wait().unwrap().success());
    (started.elapsed().as_secs_f64(), peak)
}

pub fn run() {
    heading("A year's report", "Namespaces | Export | Export MiB | s | Peak MiB");
    let folder = tempfile::tempdir().unwrap();
    for namespaces in [500, 5000] {
        let mut records = Vec::new();
        for month in 1..=12 {
            let record = |index| past_usage(&format!("2026-{month:02}"), &format!("team-{index}"), WORKLOADS, 86_400);
            records.extend((0..namespaces).map(record));
        }
        let list = json!({"apiVersion": "v1", "items": records, "kind": "List"});
        let exports = [
            ("json", serde_json::to_string_pretty(&list).unwrap()),
            ("yaml", serde_saphyr::to_string(&list).unwrap()),
        ];
        for (format, text) in exports {
            let path = folder.path().join(format!("usage.{format}"));
            std::fs::write(&path, &text).unwrap();
            let mut command = Command::new(program_to_measure());
            command.args(["usage", "--from=2026-01-01", "--to=2026-12-31", "--state"]);
            command.arg(path);
            let (times, peaks): (Vec<_>, Vec<_>) = (0..3).map(|_| measure(&mut command)).unzip();
            println!(
                "| {namespaces} | {format} | {} | {:.2} | {:.0} |",
                text.len() >> 20,
                median(&times),
                median(&peaks)
            );
        }
    }
}
