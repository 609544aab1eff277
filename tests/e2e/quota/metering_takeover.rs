//! The bill while leaders die, all replicas are down, or a release is replaced.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use admitd_testkit::objects::*;
use admitd_testkit::{Admitd, ControlPlane, wait_for, wait_until};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::metering::{cluster_with_a_node, config, report, run_pod, seconds_of, until_seconds};
use crate::{admitd_on, assert_has, launch};

const KILLS: usize = 5;
const POD_LIFE: Duration = Duration::from_secs(2);
const MOST_PODS: usize = 150;

fn start_replica(plane: &ControlPlane, flush_seconds: u32) -> Admitd {
    plane.create(&namespace("admitd-system"));
    launch()
        .config(config(flush_seconds))
        .kubeconfig(&plane.kubeconfig("admitd"))
        .start()
}

/// Runs a Pod for a while, ends it as a kubelet does, and deletes it. Returns its seconds.
fn run_briefly(plane: &ControlPlane, name: &str) -> i64 {
    let (started, from) = (Instant::now(), ago(0));
    let pod = run_pod(plane, gpu_pod("team", name, 1), from, None);
    wait_until("the Pod's end", || started.elapsed() >= POD_LIFE);
    let to = ago(0);
    plane.patch_at(&pod, "status", ran(from, Some(to))).ok();
    plane.delete(&pod).ok();
    to.as_second() - from.as_second()
}

#[test]
fn five_killed_leaders_of_three_replicas_lose_no_second_of_short_lived_pods() {
    let plane = cluster_with_a_node();
    // Each leader writes at once, and dies before its next write is due.
    let mut replicas = [(); 3].map(|()| start_replica(&plane, 3600));
    let is_over = AtomicBool::new(false);
    let leader_of = |replicas: &[Admitd]| {
        let leads = |replica: &Admitd| replica.metric("admitd_leader", &[]) == 1.0;
        wait_for("a leader", || replicas.iter().position(leads))
    };
    let lives: Vec<i64> = std::thread::scope(|scope| {
        let stream = scope.spawn(|| {
            let numbers = (0..MOST_PODS).take_while(|_| !is_over.load(Ordering::Relaxed));
            numbers
                .map(|number| run_briefly(&plane, &format!("job-{number}")))
                .collect()
        });
        for _ in 0..KILLS {
            let leader = leader_of(&replicas);
            // The record of the namespace, and the meter's own.
            let writes = [("reconciler", "gpu-usage"), ("verb", "apply")];
            replicas[leader].until_metric("admitd_reconcile_writes_total", &writes, |writes| writes >= 2.0);
            run_briefly(&plane, "unwritten");
            replicas[leader].kill();
            replicas[leader] = start_replica(&plane, 3600);
        }
        is_over.store(true, Ordering::Relaxed);
        stream.join().unwrap()
    });

    assert!(lives.len() > 2 * KILLS, "only {} Pods ran", lives.len());
    for (number, seconds) in lives.into_iter().enumerate().rev() {
        until_seconds(&plane, &format!("job-{number}"), seconds);
    }
    assert!(seconds_of(&plane, "unwritten") >= 2 * KILLS as i64);
    assert_eq!(report(&plane, "day")["gaps"], json!([]));
}

#[test]
fn the_time_in_which_no_replica_ran_is_named() {
    let plane = cluster_with_a_node();
    let mut only = start_replica(&plane, 1);
    run_pod(&plane, gpu_pod("team", "vanishes", 1), ago(60), None);
    wait_until("the meter's own record", || plane.list(&gpu_usage("", "")).len() >= 2);
    only.kill();
    plane.kubectl_line("delete pod -n team vanishes --force");
    run_briefly(&plane, "unseen");

    let _next = start_replica(&plane, 1);
    wait_until("both gaps", || {
        report(&plane, "day")["gaps"].as_array().unwrap().len() >= 2
    });
    assert_has(
        &admitd_on(&plane, &["usage"]).ok(),
        &["Gap: no replica watched between", "Gap: 1 Pod of team ended unseen"],
    );
}

#[test]
fn a_month_that_format_1_began_goes_on_with_its_running_pods() {
    let plane = cluster_with_a_node();
    let pod = run_pod(&plane, gpu_pod("team", "train", 2), ago(0), None);
    let from: Timestamp = plane.get(&pod).unwrap()["status"]["conditions"][0]["lastTransitionTime"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap();
    let through = from + SignedDuration::from_secs(1);
    let month = from.strftime("%Y-%m").to_string();
    let uid = pod["metadata"]["uid"].as_str().unwrap();
    let counted = json!({"workload": "pods/train", "model": "h100", "hourlyCost": 3, "gpuSeconds": "2"});
    let earlier = json!({"workload": "pods/earlier", "model": "unknown", "hourlyCost": 0, "gpuSeconds": "7200"});
    let spec = json!({
        "through": through,
        "groups": [{"workloads": [counted, earlier]}],
        "running": {&uid[uid.len() - 12..]: from.as_second()},
    });
    let record = plane.create(&past_usage(&month, "team", 0, 0).with_spec(spec)).ok();

    let _replica = start_replica(&plane, 1);
    plane.until(&record, |record| record["spec"]["format"] == 2);
    let to = ago(0);
    plane.patch_at(&pod, "status", ran(from, Some(to))).ok();
    until_seconds(&plane, "train", 2 * (to.as_second() - from.as_second()));
    let report = report(&plane, "model");
    assert_eq!(
        (&report["total"]["unpricedGpuHours"], &report["gaps"]),
        (&json!(2.0), &json!([]))
    );
}
