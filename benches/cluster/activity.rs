//! The cost of reading the GPUs' exporters, and of the page.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::time::{Duration, Instant};

use admitd_testkit::measure::{heading, median, program_to_measure, quota_tree};
use admitd_testkit::objects::*;
use admitd_testkit::{ControlPlane, Ui, agent, exporter, in_parallel, wait_within};
use serde_json::json;

use crate::launch;

const NODES: usize = 2500;
const ROUNDS: u32 = 3;
const INTERVAL: Duration = Duration::from_secs(30);

/// Answers each scrape with `text`. A thread is lighter than a `Mock`.
fn serve(listener: TcpListener, text: String) {
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head = BufReader::new(&stream).lines().map_while(Result::ok);
            head.take_while(|line| !line.is_empty()).for_each(drop);
            let response = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{text}", text.len());
            let _ = stream.write_all(response.as_bytes());
        }
    });
}

/// Each Node has 8 GPUs in 2 Pods, of which one is idle. Its exporter prints 25 series for each GPU, as NVIDIA's does.
pub fn exporters() {
    let plane = ControlPlane::start();
    plane.create(&namespace("admitd-system")).ok();
    in_parallel(NODES / 5, 16, |index| {
        plane.create(&namespace(&format!("team-{index}"))).ok()
    });
    in_parallel(NODES, 16, |index| {
        let node = format!("node-{index}");
        let mut text = String::new();
        for percent in [0, 90] {
            let pod = gpu_pod(&format!("team-{}", index / 5), &format!("pod-{index}-{percent}"), 4);
            let signals = exporter::series(&plane.create(&pod.with_spec(json!({"nodeName": node}))).ok(), percent);
            text += &(signals.replace("DCGM_FI", "DCGM_OTHER").repeat(4) + &signals);
        }
        serve(exporter::listen_for(&plane, &node), text);
    });

    heading(
        "The leader, with 2,500 exporters of 8 GPUs each",
        "gpu-activity | cores | MiB",
    );
    for is_on in [false, true] {
        let others = json!({"enabled": false});
        let config = json!({"reconcilers": {"gpu-activity": {"enabled": is_on}, "gpu-usage": others}});
        let mut admitd = launch().config(config).kubeconfig(&plane.kubeconfig("admitd")).start();
        let read = || admitd.metric("admitd_gpu_exporters", &[("result", "ok")]) as usize;
        wait_within(3 * INTERVAL, "a whole round", || {
            (!is_on || read() == NODES).then_some(())
        });
        let (before, time) = (admitd.cpu_time(), if is_on { ROUNDS * INTERVAL } else { INTERVAL });
        std::thread::sleep(time);
        let cores = (admitd.cpu_time() - before).div_duration_f64(time);
        println!(
            "| {} | {cores:.3} | {:.0} |",
            if is_on { "on" } else { "off" },
            admitd.memory("VmRSS")
        );
        admitd.stop();
    }
}

/// The statuses come from files, since the leader takes a quarter of an hour to write so many.
pub fn overview() {
    let folder = tempfile::tempdir().unwrap();
    let [state, config] = ["state.yaml", "config.json"].map(|name| folder.path().join(name));
    let documents: String = quota_tree(5000, true)
        .iter()
        .map(|object| format!("---\n{object}\n"))
        .collect();
    std::fs::write(&state, documents).unwrap();
    std::fs::write(&config, with_two_models().to_string()).unwrap();
    let mut command = std::process::Command::new(program_to_measure());
    command.args([
        Path::new("ui"),
        "--state".as_ref(),
        &state,
        "--config".as_ref(),
        &config,
    ]);
    let ui = Ui::start(&mut command, &folder.path().join("log"));

    let mut bytes = 0;
    let time = |_| {
        let started = Instant::now();
        bytes = agent()
            .get(&ui.url)
            .call()
            .unwrap()
            .body_mut()
            .read_to_string()
            .unwrap()
            .len();
        started.elapsed().as_secs_f64() * 1e3
    };
    let times: Vec<f64> = (0..21).map(time).collect();
    heading("The overview of 1,000 quotas and 5,000 namespaces", "p50 ms | KiB");
    println!("| {:.0} | {} |", median(&times), bytes >> 10);
}
