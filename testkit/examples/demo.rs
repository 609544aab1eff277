//! `make demo`: the examples, applied with kubectl to a real API server that has admitd behind it.
//!
//! Usage: `demo ADMITD EXAMPLES [--keep]`. It is an example, not a binary, so that
//! `cargo install --git` finds only admitd.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use admitd_testkit::objects::named;
use admitd_testkit::{ControlPlane, Launch, program, run};
use anyhow::{Result, bail, ensure};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

fn show(heading: &str, text: &str) {
    println!("\n$ {heading}");
    text.lines().for_each(|line| println!("  {line}"));
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, binary, examples, flags @ ..] = &arguments[..] else {
        bail!("usage: demo ADMITD EXAMPLES [--keep]")
    };
    // Ending by a signal must still stop the servers and remove their files.
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, interrupted.clone())?;
    }

    println!("Starting etcd, kube-apiserver and admitd on loopback...");
    let plane = ControlPlane::start();
    let admitd = Launch::new(binary).start_behind(&plane);
    let mut files: Vec<PathBuf> = std::fs::read_dir(examples)?
        .map(|entry| Ok(entry?.path()))
        .collect::<Result<_>>()?;
    files.sort();
    for file in files.iter().map(|file| file.to_string_lossy()) {
        ensure!(!interrupted.load(Ordering::Relaxed), "interrupted");
        let applied = plane.kubectl(&["apply", "-f", &file], "");
        // kubectl quotes the whole file name and the webhook before our message.
        let said = applied
            .stderr
            .lines()
            .map(|line| match line.split_once("denied the request: ") {
                Some((_, denial)) => format!("Forbidden: {denial}\n"),
                None if line.contains("last-applied-configuration") => String::new(),
                None => format!("{line}\n"),
            });
        show(
            &format!("kubectl apply -f {file}"),
            &(applied.stdout.clone() + &said.collect::<String>()),
        );
        ensure!(
            applied.stderr.contains("denied the request") == file.contains("denied"),
            "that is not what the example promises"
        );
    }

    let columns = "custom-columns=INIT:.spec.initContainers[*].name,VOLUMES:.spec.volumes[*].name,MOUNTS:.spec.containers[0].volumeMounts[*].mountPath";
    let pod = plane
        .kubectl(&["get", "pod", "-n", "research", "qwen-head", "-o", columns], "")
        .ok();
    show("kubectl get pod -n research qwen-head -o custom-columns=...", &pod);

    let quota = named("inference.llmkube.dev/v1alpha1", "GPUQuota", "admitd-system", "ml-org");
    plane.until(&quota, |quota| {
        quota["status"]["admissionDenials"] == 1 && quota["status"]["usedGPUCount"] == 6
    });
    show(
        "admitd quota",
        &run(plane.command(Path::new(binary)).arg("quota"), "").ok(),
    );

    let metrics = admitd.metrics();
    let mut denials: Vec<&str> = metrics
        .lines()
        .filter(|line| line.starts_with("admitd_denials_total"))
        .collect();
    denials.sort_unstable();
    show(
        &format!(
            "curl -s http://127.0.0.1:{}/metrics | grep denials_total",
            admitd.metrics_port
        ),
        &denials.join("\n"),
    );

    if flags.iter().any(|flag| flag == "--keep") {
        let tools = program("kubectl").with_file_name("");
        println!("\nThe cluster stays up until Ctrl-C. In another terminal:\n");
        println!(
            "  export KUBECONFIG={} PATH={}:$PATH",
            plane.kubeconfig("admin").display(),
            tools.display()
        );
        while !interrupted.load(Ordering::Relaxed) {
            std::thread::sleep(Duration::from_millis(100));
        }
    }
    println!("\nCleaning up.");
    Ok(())
}
