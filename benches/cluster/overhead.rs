//! What a quota with ample room adds to admitted work, on two replicas.

use std::time::{Duration, Instant};

use admitd_testkit::measure::heading;
use admitd_testkit::objects::*;
use admitd_testkit::{ControlPlane, Controllers, Pair, in_parallel};
use serde_json::json;

use crate::burst::impose_resource_quota;
use crate::{launch, new_namespace};

const PODS: usize = 192;
const JOBS: usize = 96;
/// After one round that warms up. In every other, the side with the quota goes first.
const ROUNDS: usize = 4;

/// New namespaces, which share a new quota of 1,000 GPUs if `has_quota`.
fn teams(plane: &ControlPlane, count: usize, has_quota: bool) -> Vec<String> {
    let teams: Vec<String> = (0..count).map(|_| new_namespace(plane)).collect();
    if has_quota {
        let spec = json!({"namespaces": teams, "limits": {"gpus": 1000}});
        let quota = plane.create(&cluster_quota(&teams[0], spec)).ok();
        for team in &teams {
            plane.until_there(&applied_quota(team, &teams[0]));
        }
        plane.until(&quota, |quota| quota["status"].is_object());
    }
    teams
}

fn millis(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64() * 1e3
}

fn create_pods(plane: &ControlPlane, teams: &[String], clients: usize) -> f64 {
    let create = |index: usize| {
        drop(
            plane
                .create(&gpu_pod(&teams[index % teams.len()], &format!("p{index}"), 1))
                .ok(),
        )
    };
    millis(|| drop(in_parallel(PODS, clients, create)))
}

/// Prints the means of `time` without a quota of ours and with one. They take turns, since a machine's speed drifts.
fn compare(title: &str, mut time: impl FnMut(bool) -> f64) {
    let mut round = |index: usize| {
        let mut times = [0.0; 2];
        for side in [index % 2, 1 - index % 2] {
            times[side] = time(side == 1);
        }
        times
    };
    round(0);
    let rounds: Vec<[f64; 2]> = (0..ROUNDS).map(round).collect();
    let [without, with] = [0, 1].map(|side| rounds.iter().map(|round| round[side]).sum::<f64>() / ROUNDS as f64);
    let ratio = with / without;
    println!("| {title} | {without:.0} | {with:.0} | {ratio:.2} |");
}

pub fn of_pods() {
    let plane = ControlPlane::without_operators();
    let pair = Pair::start(&plane, launch());
    heading("192 GPU Pods", "from | no quota, ms | quota, ms | ratio");
    for (title, namespaces, clients) in [
        ("32 clients", 1, 32),
        ("32 clients, in 16 namespaces", 16, 32),
        ("one client", 1, 1),
    ] {
        compare(title, |has_quota| {
            create_pods(&plane, &teams(&plane, namespaces, has_quota), clients)
        });
    }
    println!(
        "\nFrom allowances: {}; swaps: {}",
        pair.metric("admitd_ledger_allowance_writes_total", &[]),
        pair.metric("admitd_ledger_swaps_total", &[])
    );
}

pub fn of_jobs() {
    let plane = ControlPlane::without_operators();
    let _pair = Pair::start(&plane, launch());
    let _manager = Controllers::only_jobs(&plane);
    heading(
        "96 Jobs, until their Pods exist",
        "from | no quota, ms | quota, ms | ratio",
    );
    compare("32 clients", |has_quota| {
        let team = &teams(&plane, 1, has_quota)[0];
        let last_pod = format!("/api/v1/namespaces/{team}/pods?watch=true&timeoutSeconds=60");
        let time = millis(|| {
            in_parallel(JOBS, 32, |index| plane.create(&job(team, &format!("j{index}"), 1)).ok());
            let added = plane.watch(&last_pod).filter(|event| event["type"] == "ADDED");
            assert_eq!(added.take(JOBS).count(), JOBS);
        });
        // The controller's writes to their status belong to no later round.
        plane.until(&job(team, &format!("j{}", JOBS - 1), 1), |job| {
            job["status"]["active"] == 1
        });
        time
    });
}

/// ResourceQuota is on a cluster without admitd.
pub fn with_distant_etcd() {
    let mut planes = [(); 2].map(|()| ControlPlane::without_operators());
    let _links = planes
        .each_mut()
        .map(|plane| plane.move_etcd_away(Duration::from_millis(5)));
    let [plain, ours] = &planes;
    let _pair = Pair::start(ours, launch());
    heading(
        "192 GPU Pods, with etcd 5 ms away",
        "from | ResourceQuota, ms | admitd, ms | ratio",
    );
    compare("one client", |is_ours| {
        let plane = if is_ours { ours } else { plain };
        let teams = teams(plane, 1, is_ours);
        if !is_ours {
            impose_resource_quota(plane, &teams[0]);
        }
        create_pods(plane, &teams, 1)
    });
}
