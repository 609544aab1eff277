//! GPU quotas in a cluster.

mod allowances;
mod controllers;
mod devices;
mod failures;
mod idle;
mod metering;
mod metering_clusters;
mod metering_takeover;
mod neighbours;
mod operators;
mod organisation;
mod pods;
mod races;
mod spare;
mod status;
mod tenants;
mod waiting;

use admitd_testkit::objects::{config_map, pod, service};
use admitd_testkit::{ControlPlane, Pair, Reply, in_parallel, wait_until};
use serde_json::{Value, json};

fn ledger() -> Value {
    config_map("admitd-system", "admitd-ledger", json!({}))
}

fn entries(plane: &ControlPlane) -> Vec<Value> {
    let stored = plane
        .get(&ledger())
        .map(|map| crate::json(map["data"]["ledger.json"].as_str().unwrap()));
    stored
        .map(|ledger| ledger["entries"].as_array().unwrap().clone())
        .unwrap_or_default()
}

/// The GPUs of a namespace's services of one GPU for each replica, as the API server has them.
fn stored_gpus(plane: &ControlPlane, namespace: &str) -> u64 {
    plane
        .list(&service(namespace, "", 0))
        .iter()
        .map(|service| service["spec"]["replicas"].as_u64().unwrap())
        .sum()
}

/// Creates `quota`, and waits until both replicas have it.
fn impose(plane: &ControlPlane, pair: &Pair, quota: &Value) {
    plane.create(quota).ok();
    let labels = ["namespace", "name"].map(|key| quota["metadata"][key].as_str().unwrap());
    let limits = || {
        pair.metric(
            "llmkube_gpuquota_gpu_count_limit",
            &[("namespace", labels[0]), ("gpuquota", labels[1])],
        )
    };
    wait_until("both replicas to see the quota", || {
        limits() == 2.0 * quota["spec"]["gpuCount"].as_f64().unwrap()
    });
}

/// Two replicas that count every kind, on a cluster that has none of the operators.
fn counting_pods() -> (ControlPlane, Pair) {
    let plane = ControlPlane::without_operators();
    let pair = Pair::start(&plane, crate::launch());
    (plane, pair)
}

/// The names of the Pods of `team` that have no scheduling gate.
fn ungated(plane: &ControlPlane, team: &str) -> Vec<Value> {
    let pods = plane
        .list(&pod(team, ""))
        .into_iter()
        .filter(|pod| pod["spec"]["schedulingGates"].is_null());
    pods.map(|pod| pod["metadata"]["name"].clone()).collect()
}

fn assert_both_reserved(pair: &Pair) {
    for replica in &pair.replicas {
        assert!(replica.metric("admitd_admission_requests_total", &[("result", "denied")]) > 0.0);
        assert!(replica.metric("admitd_ledger_swaps_total", &[]) > 0.0);
    }
}

/// Sends `count` requests at once, and returns how many were admitted. The rest must be over a quota.
fn burst(count: usize, request: impl Fn(usize) -> Reply + Sync) -> usize {
    let replies = in_parallel(count, count.min(64), request);
    replies
        .iter()
        .filter(|reply| !reply.is_ok())
        .for_each(|reply| reply.denied("gpuCount of GPUQuota"));
    replies.iter().filter(|reply| reply.is_ok()).count()
}
