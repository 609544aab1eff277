//! Bursts under quotas with so much room that the replicas take allowances.

use std::sync::atomic::{AtomicUsize, Ordering};

use admitd_testkit::objects::*;
use admitd_testkit::{Api, ControlPlane, Pair, PodWatch, Proxy, in_parallel, wait_until};
use serde_json::{Value, json};

use super::{counting_pods, entries, ledger};
use crate::{json, launch};

const POOL: u64 = 200;
const GUARANTEED: u64 = 40;
const FROM_ALLOWANCES: &str = "admitd_ledger_allowance_writes_total";

/// A pool with two teams, of which the second has a guarantee. Returns their namespaces.
fn pool(plane: &ControlPlane, name: &str) -> [String; 2] {
    let teams = ["guest", "owner"].map(|team| format!("{name}-{team}"));
    for (team, guaranteed) in teams.iter().zip([0, GUARANTEED]) {
        let spec = json!({"parent": name, "namespaces": [team], "guaranteed": {"gpus": guaranteed}});
        plane.create_all([&namespace(team), &cluster_quota(team, spec)]);
    }
    let pool = plane
        .create(&cluster_quota(name, json!({"limits": {"gpus": POOL}})))
        .ok();
    plane.until(&pool, |pool| pool["status"]["available"]["gpus"] == POOL - GUARANTEED);
    teams
}

fn allowances(plane: &ControlPlane) -> Value {
    json(plane.get(&ledger()).unwrap()["data"]["ledger.json"].as_str().unwrap())["allowances"].take()
}

#[test]
fn a_request_for_all_the_rest_gets_it_beside_a_burst_and_no_allowance_outlives_its_replica() {
    let (plane, mut pair) = counting_pods();
    let [guest, owner] = pool(&plane, "pool");
    in_parallel(48, 8, |index| {
        plane.create(&gpu_pod(&guest, &format!("p{index}"), 1)).ok()
    });
    assert!(pair.metric(FROM_ALLOWANCES, &[]) > 0.0);
    let rest = (POOL - GUARANTEED - 48) as u32;
    plane
        .create(&gpu_pod(&guest, "more", rest + 1))
        .denied(&format!("and {rest} are free"));
    plane.create(&gpu_pod(&guest, "rest", rest)).ok();
    wait_until("the ledger to empty", || {
        entries(&plane).is_empty() && allowances(&plane).is_null()
    });

    in_parallel(8, 2, |index| {
        plane.create(&gpu_pod(&owner, &format!("p{index}"), 1)).ok()
    });
    pair.replicas.iter_mut().for_each(|replica| replica.stop());
    assert_eq!(allowances(&plane), Value::Null);
}

#[test]
fn the_allowance_of_a_dead_replica_is_shown_as_reserved_until_its_namespace_has_been_listed() {
    let (plane, _pair) = counting_pods();
    let [guest, _] = pool(&plane, "pool");
    let store = |seconds_ago| {
        let allowance = json!({
            "holder": "dead", "serial": 1, "namespace": guest, "resource": "pods", "gpus": 32, "vramBytes": 0, "usableUntil": ago(seconds_ago),
        });
        let text = json!({"format": 2, "watermark": {}, "entries": [], "allowances": [allowance]}).to_string();
        plane.patch(&ledger(), json!({"data": {"ledger.json": text}})).ok();
    };
    plane.create(&gpu_pod(&guest, "admitted", 1)).ok();
    store(30);
    let rest = gpu_pod(&guest, "rest", (POOL - GUARANTEED - 1) as u32);
    plane.create(&rest).denied("32 reserved for writes in flight");
    store(61);
    plane.until_admitted(&rest);
}

/// Asks for more than both teams can have. `harm` is done in the middle of that.
fn overfill(api: &Api, teams: &[String; 2], wave: &str, harm: impl FnOnce()) {
    let done = AtomicUsize::new(0);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            in_parallel(POOL as usize + 60, 24, |index| {
                api.create(&gpu_pod(
                    &teams[usize::from(index % 5 == 0)],
                    &format!("{wave}-{index}"),
                    1,
                ));
                done.fetch_add(1, Ordering::Relaxed);
            })
        });
        wait_until("the burst to be under way", || done.load(Ordering::Relaxed) > 30);
        harm();
    });
}

#[test]
#[ignore = "make test-large runs it"]
fn three_replicas_pass_no_limit_when_they_are_killed_or_cut_off_or_the_api_server_restarts() {
    // Only a watch that comes straight from etcd goes on across a restart.
    const WITHOUT_CACHE: &[&str] = &["--watch-cache=false"];
    let mut plane = ControlPlane::fresh();
    plane.start_api_server(WITHOUT_CACHE);
    let (api, pods) = (plane.client("admin"), PodWatch::start(&plane, |_, _| {}));
    let link = Proxy::start(([127, 0, 0, 1], 0).into(), &[plane.port]);
    let mut pair = Pair::start_with(&plane, launch(), &plane.kubeconfig_via("admitd", link.address.port()));
    let third = pair.replace(0);

    for (round, harm) in ["kill", "cut", "restart"].into_iter().cycle().take(6).enumerate() {
        pair.proxy
            .set_backends(&[third.port, pair.replicas[0].port, pair.replicas[1].port]);
        let teams = pool(&plane, &format!("{harm}-{round}"));
        overfill(&api, &teams, "first", || match harm {
            "kill" => {
                pair.replicas[round % 2].kill();
                pair.replace(round % 2);
            }
            "cut" => link.cut(),
            _ => plane.start_api_server(WITHOUT_CACHE),
        });
        plane.until_denied(&gpu_pod(&teams[0], "probe", POOL as u32), "exceeded quota");
        overfill(&api, &teams, "second", || {});

        let [guest, both] = [&[&*teams[0]][..], &[&*teams[0], &*teams[1]]].map(|teams| pods.peak_gpus_in(teams));
        assert!(
            (POOL / 4..=POOL - GUARANTEED).contains(&guest) && both <= POOL,
            "{harm}: {guest}, {both}"
        );
    }
    assert!(third.metric(FROM_ALLOWANCES, &[]) > 0.0);
}
