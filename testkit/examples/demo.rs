//! `make demo`: the examples, applied with kubectl to a real API server that has admitd behind it.
//!
//! Usage: `demo ADMITD CONFIG EXAMPLES [--keep]`. It is an example, not a binary, so that
//! `cargo install --git` finds only admitd.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use admitd_testkit::objects::{With, ago, gpu_pod, job, named, ran};
use admitd_testkit::{Admitd, ControlPlane, Controllers, Launch, Showcase, Ui, program, run, wait_for};
use anyhow::{Result, bail, ensure};
use serde_json::json;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

fn show(heading: &str, text: &str) {
    println!("\n$ {heading}");
    for line in text.lines() {
        println!("  {line}");
    }
}

/// Applies one example, and shows what kubectl says.
fn apply(plane: &ControlPlane, file: &str) -> Result<()> {
    let applied = plane.kubectl(&["apply", "-f", file], "");
    let mut said = applied.stdout;
    for line in applied.stderr.lines() {
        // kubectl quotes the whole file name and the webhook before our message.
        if let Some((_, denial)) = line.split_once("denied the request: ") {
            said += &format!("Forbidden: {denial}\n");
        } else if !line.contains("last-applied-configuration") {
            said += &format!("{line}\n");
        }
    }
    show(&format!("kubectl apply -f {file}"), &said);
    let is_denied = applied.stderr.contains("denied the request");
    ensure!(
        is_denied == file.contains("denied"),
        "that is not what the example promises"
    );
    Ok(())
}

fn show_denials(admitd: &Admitd) {
    let metrics = admitd.metrics();
    let mut denials: Vec<&str> = metrics.lines().collect();
    denials.retain(|line| line.starts_with("admitd_denials_total"));
    denials.sort_unstable();
    let url = format!("http://127.0.0.1:{}/metrics", admitd.metrics_port);
    show(&format!("curl -s {url} | grep denials_total"), &denials.join("\n"));
}

/// There is no kubelet here, so this writes the status of Pods that have run.
fn show_usage(plane: &ControlPlane, binary: &Path) {
    println!("\nAdding a Node, and two Pods that say they ran on it for the last hours...");
    let node = named("v1", "Node", "", "gpu-1").labelled("nvidia.com/gpu.product", "NVIDIA-H100-80GB-HBM3");
    plane.create(&node).ok();
    for (namespace, name, gpus, hours) in [("research", "finetune", 2, 9), ("chat", "evaluate", 1, 4)] {
        let pod = gpu_pod(namespace, name, gpus).with_spec(json!({"nodeName": "gpu-1"}));
        plane.until_admitted(&pod);
        plane.create(&pod).ok();
        plane
            .patch_at(&pod, "status", ran(ago(hours * 3600), Some(ago(0))))
            .ok();
    }
    let line = "usage --from yesterday --by namespace,workload,model";
    let table = wait_for("the records", || {
        let table = run(plane.command(binary).args(line.split(' ')), "").ok();
        table.contains(" 22.00 ").then_some(table)
    });
    show(&format!("admitd {line}"), &table);
}

/// A Job borrows an idle guarantee, gives it back to its owner, and resumes.
fn show_lending(plane: &ControlPlane, binary: &Path) -> Result<Controllers> {
    println!("\nStarting Kubernetes' controllers and scheduler, to lend GPUs and take them back...");
    let controllers = Controllers::start(plane);
    let until_ready = |team, name, pods: u32| plane.until(&job(team, name, 0), |job| job["status"]["ready"] == pods);
    let show_quota = |words: &str| {
        let table = wait_for("the quota's status", || {
            let table = run(plane.command(binary).args(["quota", "-n", "vision"]), "").ok();
            table.contains(words).then_some(table)
        });
        show("admitd quota -n vision", &table);
    };
    apply(plane, "testdata/spare/quotas.yaml")?;
    plane.until_denied(&gpu_pod("vision", "probe", 9), "guaranteed to others");
    apply(plane, "testdata/spare/borrower.yaml")?;
    until_ready("vision", "sweep", 3);
    show_quota("runs on 12 GPUs");

    apply(plane, "testdata/spare/owner.yaml")?;
    until_ready("speech", "transcribe", 2);
    show(
        "kubectl events -n vision --for job/sweep",
        &plane.until_event("vision", "Preempted", "sweep"),
    );
    show_quota("lab (no-spare-gpus)");

    let line = "delete job -n speech transcribe";
    show(&format!("kubectl {line}"), &plane.kubectl_line(line));
    until_ready("vision", "sweep", 3);
    show("kubectl get pods -n vision", &plane.kubectl_line("get pods -n vision"));
    Ok(controllers)
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, binary, config, examples, flags @ ..] = &arguments[..] else {
        bail!("usage: demo ADMITD CONFIG EXAMPLES [--keep]")
    };
    // Ending by a signal must still stop the servers and remove their files.
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, interrupted.clone())?;
    }

    println!("Starting etcd, kube-apiserver and admitd on loopback...");
    let plane = ControlPlane::fresh();
    let admitd = Launch::new(binary).args(["--config", config]).start_behind(&plane);
    let mut files = Vec::new();
    for entry in std::fs::read_dir(examples)? {
        files.push(entry?.path());
    }
    files.sort();
    for file in files {
        ensure!(!interrupted.load(Ordering::Relaxed), "interrupted");
        apply(&plane, &file.to_string_lossy())?;
    }

    let columns = "custom-columns=INIT:.spec.initContainers[*].name,VOLUMES:.spec.volumes[*].name,MOUNTS:.spec.containers[0].volumeMounts[*].mountPath";
    let pod = plane.kubectl_line(&format!("get pod -n research qwen-head -o {columns}"));
    show("kubectl get pod -n research qwen-head -o custom-columns=...", &pod);

    let quota = named("inference.llmkube.dev/v1alpha1", "GPUQuota", "admitd-system", "ml-org");
    plane.until(&quota, |quota| {
        quota["status"]["admissionDenials"] == 3 && quota["status"]["usedGPUCount"] == 6
    });
    let usage = run(plane.command(Path::new(binary)).args(["quota", "--config", config]), "").ok();
    show(&format!("admitd quota --config {config}"), &usage);
    show_denials(&admitd);
    show_usage(&plane, Path::new(binary));
    let _controllers = show_lending(&plane, Path::new(binary))?;
    println!("\nAdding a company of three teams, and stand-ins for the exporters of their GPUs...");
    let _showcase = Showcase::start(&plane);
    show(
        "admitd idle",
        &run(plane.command(Path::new(binary)).arg("idle"), "").ok(),
    );

    if flags.iter().any(|flag| flag == "--keep") {
        let tools = program("kubectl").with_file_name("");
        println!("\nThe cluster stays up until Ctrl-C. In another terminal:\n");
        println!(
            "  export KUBECONFIG={} PATH={}:$PATH",
            plane.kubeconfig("admin").display(),
            tools.display()
        );
        let ui = Ui::start(plane.command(Path::new(binary)).arg("ui"), &plane.path("ui.log"));
        println!("\nThe page of `admitd ui`:\n\n  {}", ui.url);
        while !interrupted.load(Ordering::Relaxed) {
            std::thread::sleep(Duration::from_millis(100));
        }
    }
    println!("\nCleaning up.");
    Ok(())
}
