//! How soon Pods that wait for room start.

use std::time::{Duration, Instant};

use admitd_testkit::measure::{heading, median, percentile};
use admitd_testkit::objects::*;
use admitd_testkit::{ControlPlane, Controllers, Pair, STOPPING_MILLISECONDS, in_parallel, wait_until, wait_within};
use serde_json::{Value, json};

use crate::{launch, new_namespace};

const RELEASES: usize = 40;
const CROWD: usize = 10_000;
const REPLICAS: u32 = 4;
const ROUNDS: usize = 3;

fn gated(team: &str, name: &str) -> Value {
    gpu_pod(team, name, 1).with_spec(json!({"schedulingGates": [{"name": "admitd.dev/quota"}]}))
}

/// A namespace under the quota `pool`, with a limit of its own.
fn team_with_cap(plane: &ControlPlane, gpus: u32) -> String {
    let team = new_namespace(plane);
    plane
        .create(&cluster_quota(
            &team,
            json!({"parent": "pool", "namespaces": [team], "limits": {"gpus": gpus}}),
        ))
        .ok();
    plane.until_denied(&gpu_pod(&team, "probe", gpus + 1), "exceeded quota");
    team
}

/// Polls as fast as the API server answers, which the usual waits do not.
fn until(holds: impl Fn() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(120), "a Pod never started");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// The milliseconds from the deletion of a Pod to the start of the next, under a cap of one.
fn release_times(plane: &ControlPlane) -> Vec<f64> {
    let team = team_with_cap(plane, 1);
    let mut running = plane.create(&gpu_pod(&team, "first", 1)).ok();
    let release = |index| {
        let next = plane.create(&gated(&team, &format!("p{index}"))).ok();
        std::thread::sleep(Duration::from_millis(100));
        let started = Instant::now();
        plane.delete(&running).ok();
        until(|| plane.get(&next).unwrap()["spec"]["schedulingGates"].is_null());
        running = next;
        started.elapsed().as_secs_f64() * 1000.0
    };
    (0..RELEASES).map(release).collect()
}

/// Four preemptible Jobs of four Pods fill a pool, and a regular Job takes half of it back.
pub fn preemption() {
    let plane = ControlPlane::without_operators();
    let _pair = Pair::start(&plane, launch());
    let _controllers = Controllers::start(&plane);
    plane.create(&cluster_quota("pool", json!({}))).ok();
    let team = team_with_cap(&plane, 16);
    let borrowers = ["a", "b", "c", "d"].map(|name| plane.create(&preemptible(&job(&team, name, 4))).ok());
    let take_back = |round| {
        for borrower in &borrowers {
            plane.until(borrower, |job| job["status"]["ready"] == 4);
        }
        let name = format!("owner-{round}");
        let path = format!("/api/v1/namespaces/{team}/pods?labelSelector=job-name={name}");
        let started = Instant::now();
        plane
            .create(&job(&team, &name, 1).with_spec(json!({"template": {"spec": gpu_pod_spec(8)}})))
            .ok();
        until(|| {
            plane.read(&path).ok()["items"]
                .get(0)
                .is_some_and(|pod| pod["spec"]["schedulingGates"].is_null())
        });
        let milliseconds = started.elapsed().as_secs_f64() * 1000.0;
        std::thread::sleep(Duration::from_secs(2));
        plane.kubectl_line(&format!("delete job -n {team} {name}"));
        milliseconds
    };
    let times: Vec<f64> = (0..15).map(take_back).collect();
    heading(
        "From the owner's apply to its Pod's release, on two replicas",
        "p50 ms | p90 ms",
    );
    println!("| {:.0} | {:.0} |", median(&times), percentile(&times, 0.9));
}

pub fn release() {
    let plane = ControlPlane::without_operators();
    let pair = Pair::start(&plane, launch());
    plane
        .create(&cluster_quota("pool", json!({"limits": {"gpus": 1000}})))
        .ok();
    heading(
        "From the end of a Pod to the release of the next, on two replicas",
        "Pods that wait in a sibling quota | p50 ms | p90 ms",
    );
    let print = |waiting: usize| {
        let times = release_times(&plane);
        println!("| {waiting} | {:.0} | {:.0} |", median(&times), percentile(&times, 0.9));
    };
    print(0);

    // Each of these is a workload of its own, which is the most work for the leader.
    let crowded = team_with_cap(&plane, 1);
    plane.create(&gpu_pod(&crowded, "holder", 1)).ok();
    in_parallel(CROWD, 16, |index| {
        plane.create(&gated(&crowded, &format!("p{index}"))).ok()
    });
    wait_within(Duration::from_secs(300), "both replicas to see them", || {
        (pair.metric("admitd_quota_waiting", &[("quota", &crowded), ("measure", "gpus")]) == 2.0 * CROWD as f64)
            .then_some(())
    });
    print(CROWD);
}

#[derive(Clone, Copy, Debug)]
enum Replacement {
    Deployment,
    StatefulSet,
    Drain,
}

/// The seconds until all Pods of a workload are new and ready. Each takes two seconds to stop.
fn seconds_to_replace(plane: &ControlPlane, team: &str, how: Replacement, strategy: Value, node: &str) -> f64 {
    let mut workload = deployment(team, "web", REPLICAS)
        .with_spec(json!({"template": {"metadata": {"annotations": {STOPPING_MILLISECONDS: "2000"}}}}));
    workload["spec"]["template"]["spec"]["nodeSelector"] = json!({"name": node});
    match how {
        Replacement::StatefulSet => workload["kind"] = "StatefulSet".into(),
        _ => workload["spec"]["strategy"] = strategy,
    }
    plane.create(&workload).ok();
    let pods = || plane.list(&pod(team, ""));
    let are_ready =
        |pods: &[Value]| pods.len() == REPLICAS as usize && pods.iter().all(|pod| pod["status"]["phase"] == "Running");
    wait_until("the first Pods", || are_ready(&pods()));
    let old = pods();

    let started = Instant::now();
    if let Replacement::Drain = how {
        for name in old.iter().map(|pod| pod["metadata"]["name"].as_str().unwrap()) {
            let path = format!("/api/v1/namespaces/{team}/pods/{name}/eviction");
            plane
                .call(
                    "POST",
                    &path,
                    "application/json",
                    &named("policy/v1", "Eviction", team, name),
                )
                .ok();
        }
    } else {
        plane
            .patch(
                &workload,
                json!({"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}}),
            )
            .ok();
    }
    until(|| {
        std::thread::sleep(Duration::from_millis(20));
        let pods = pods();
        are_ready(&pods)
            && pods
                .iter()
                .all(|pod| old.iter().all(|old| old["metadata"]["uid"] != pod["metadata"]["uid"]))
    });
    started.elapsed().as_secs_f64()
}

/// Returns the Node's name, which is also its label `name`.
fn add_node(plane: &ControlPlane, name: &str, gpus: u32) -> String {
    let capacity = json!({"pods": "1000", "nvidia.com/gpu": gpus});
    let status =
        json!({"capacity": capacity, "allocatable": capacity, "conditions": [{"type": "Ready", "status": "True"}]});
    let node = plane
        .create(
            &named("v1", "Node", "", name)
                .labelled("name", name)
                .with(json!({"status": status})),
        )
        .ok();
    plane.patch(&node, json!({"spec": {"taints": null}})).ok();
    name.into()
}

/// Even with `maxSurge: 0`, a Deployment starts a new Pod while the old one is still stopping. So on a large Node it has
/// more than four GPUs at times, and only a Node of four is like the cap.
pub fn rollouts() {
    let plane = ControlPlane::without_operators();
    let _pair = Pair::start(&plane, launch());
    let controllers = Controllers::start(&plane);
    plane.create(&cluster_quota("pool", json!({}))).ok();
    let large = add_node(&plane, "large", 1000);
    heading(
        "Replacing four Pods that take 2 s to stop",
        "by | s at the cap | most GPUs without a gate | s with maxSurge 0 and no quota, on a Node of 4 GPUs | s on a large Node",
    );
    for how in [Replacement::Deployment, Replacement::StatefulSet, Replacement::Drain] {
        let (mut rounds, mut peak) = (Vec::new(), 0);
        for _ in 0..ROUNDS {
            let [team, on_small, on_large] = [
                team_with_cap(&plane, REPLICAS),
                new_namespace(&plane),
                new_namespace(&plane),
            ];
            let no_surge = json!({"rollingUpdate": {"maxSurge": 0}});
            rounds.push([
                seconds_to_replace(&plane, &team, how, json!({}), &large),
                seconds_to_replace(
                    &plane,
                    &on_small,
                    how,
                    no_surge.clone(),
                    &add_node(&plane, &on_small, REPLICAS),
                ),
                seconds_to_replace(&plane, &on_large, how, no_surge, &large),
            ]);
            peak = peak.max(controllers.pods.peak_gpus(&team));
        }
        let [capped, small, large] =
            [0, 1, 2].map(|column| median(&rounds.iter().map(|round| round[column]).collect::<Vec<_>>()));
        println!("| {how:?} | {capped:.1} | {peak} | {small:.1} | {large:.1} |");
    }
}
