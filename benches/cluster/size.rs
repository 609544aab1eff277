//! Start-up, memory and writes in a large cluster.

use std::time::{Duration, Instant};

use admitd_testkit::measure::{fleet, heading, quota_tree};
use admitd_testkit::objects::*;
use admitd_testkit::{Admitd, ControlPlane, in_parallel, wait_until, wait_within};
use serde_json::json;

use crate::launch;

/// It begins while most statuses and AppliedGPUQuotas are still to be written, which is the worst case.
pub fn writes_after_a_change() {
    const SECONDS: u64 = 20;
    let plane = ControlPlane::start();
    let objects = quota_tree(5000, true);
    for is_service in [false, true] {
        let stage: Vec<_> = objects
            .iter()
            .filter(|object| (object["kind"] == "InferenceService") == is_service)
            .collect();
        in_parallel(stage.len(), 16, |index| plane.create(stage[index]).ok());
    }
    let admitd = launch().config(with_two_models()).start_behind(&plane);
    let writes = || admitd.metric("admitd_reconcile_writes_total", &[("reconciler", "gpu-quota-status")]);
    wait_until("the first writes", || writes() > 100.0);

    let started = Instant::now();
    let before = writes();
    plane.create(&deployment("team-4999", "web", 3)).ok();
    plane.until(&applied_quota("team-4999", "company"), |applied| {
        applied["status"]["usedHere"]["gpus"] == 4
    });
    let shown = started.elapsed().as_secs_f64();
    std::thread::sleep(Duration::from_secs(SECONDS));
    let rate = (writes() - before) / started.elapsed().as_secs_f64();
    heading(
        "After one change under 1,000 quotas and 5,000 namespaces",
        "s until its namespace shows it | writes a second | MiB",
    );
    println!("| {shown:.1} | {rate:.1} | {:.0} |", admitd.memory("VmRSS"));
}

pub fn memory_with_pods() {
    let plane = ControlPlane::start();
    plane.create(&namespace("admitd-system")).ok();
    let launch = launch().kubeconfig(&plane.kubeconfig("admitd"));
    heading(
        "Counting every kind, by watch",
        "Pods without GPUs | start-up s | MiB | peak MiB",
    );
    let measure = |title: &str, admitd: &Admitd, startup: String| {
        println!(
            "| {title} | {startup} | {:.1} | {:.1} |",
            admitd.memory("VmRSS"),
            admitd.memory("VmHWM")
        );
    };
    let start = |title: &str| {
        let started = Instant::now();
        let admitd = launch.start();
        measure(title, &admitd, format!("{:.2}", started.elapsed().as_secs_f64()));
        admitd
    };
    let watching = start("none");
    let owner = |kind: &str| deployment("team", "web", 1).with(json!({"kind": kind, "metadata": {"uid": "1"}}));
    in_parallel(20_000, 16, |index| {
        let name = format!("web-{index}");
        let pod = pod("team", &name);
        let pod = match index % 2 {
            0 => owned_by(&pod, &owner("ReplicaSet")),
            _ => owned_by(&pod, &owner("StatefulSet")).labelled("statefulset.kubernetes.io/pod-name", &name),
        };
        plane.create(&pod).ok();
    });
    measure("20,000, created while it watches", &watching, String::new());
    drop(watching);
    start("20,000, listed at its start");
}

pub fn memory_by_watch() {
    let plane = ControlPlane::start();
    let objects = fleet(10_000);
    for index in 0..100 {
        plane.create(&namespace(&format!("team-{index}"))).ok();
    }
    in_parallel(objects.len(), 16, |index| {
        let object = objects[index].with(json!({"metadata": {"uid": null, "resourceVersion": null}}));
        plane.create(&object).ok();
    });
    let started = Instant::now();
    let admitd = launch().start_behind(&plane);
    let startup = started.elapsed().as_secs_f64();
    plane.until(&quota("team-99", 0), |quota| quota["status"]["usedGPUCount"] == 100);
    heading("With 10,000 services in view, by watch", "start-up s | MiB | peak MiB");
    println!(
        "| {startup:.2} | {:.0} | {:.0} |",
        admitd.memory("VmRSS"),
        admitd.memory("VmHWM")
    );
}

/// The most that Kubernetes supports: 150,000 Pods and 5,000 namespaces. 20,000 Pods have a GPU, under 1,000 quotas.
pub fn largest() {
    const NAMESPACES: usize = 5000;
    let plane = ControlPlane::start();
    let mut objects = quota_tree(NAMESPACES, true);
    objects.retain(|object| object["kind"] != "InferenceService");
    in_parallel(objects.len(), 16, |index| plane.create(&objects[index]).ok());
    in_parallel(NAMESPACES, 32, |index| {
        let team = format!("team-{index}");
        let root = plane.create(&deployment(&team, "web", 4)).ok();
        let link = deployment(&team, "web-1", 4).with(json!({"kind": "ReplicaSet"}));
        let link = plane.create(&owned_by(&link, &root)).ok();
        for number in 0..30 {
            let name = format!("pod-{number}");
            let pod = match number {
                0..4 => owned_by(&gpu_pod(&team, &name, 1), &link),
                _ => pod(&team, &name),
            };
            plane.create(&pod.with_spec(json!({"nodeName": "node"}))).ok();
        }
    });

    let config = with_two_models().with(json!({"reconcilers": {"gpu-usage": {"enabled": true}}}));
    plane.create(&namespace("admitd-system")).ok();
    let started = Instant::now();
    let admitd = launch().config(config).kubeconfig(&plane.kubeconfig("admitd")).spawn();
    let patience = Duration::from_secs(300);
    let has_listed = || admitd.is_ready() && admitd.metric("admitd_view_synced", &[("resource", "pods")]) == 1.0;
    wait_within(patience, "its lists", || has_listed().then_some(()));
    let startup = started.elapsed().as_secs_f64();
    let used = admitd.metric("admitd_quota_used", &[("quota", "company"), ("measure", "gpus")]);
    assert_eq!(used, 20_000.0);
    let writes = || admitd.metric("admitd_reconcile_writes_total", &[("reconciler", "gpu-usage")]);
    wait_within(patience, "usage records", || (writes() > 100.0).then_some(()));
    heading(
        "The leader, with 150,000 Pods, 5,000 namespaces and 1,000 quotas",
        "start-up s | MiB | peak MiB | CPU s so far",
    );
    println!(
        "| {startup:.1} | {:.0} | {:.0} | {:.1} |",
        admitd.memory("VmRSS"),
        admitd.memory("VmHWM"),
        admitd.cpu_time().as_secs_f64()
    );
}
