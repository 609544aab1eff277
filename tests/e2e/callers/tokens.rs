//! The tokens in the registered paths.

use admitd_testkit::objects::*;
use admitd_testkit::{Admitd, ControlPlane, Pair, wait_until};
use serde_json::json;

use super::path_for_pods;
use crate::launch;

fn takes(replica: &Admitd, path: &str) -> bool {
    let dry_run = review(&gpu_pod("team", "probe", 1), None).with(json!({"request": {"dryRun": true}}));
    replica.review(path, &dry_run)["allowed"] == true
}

#[test]
fn they_change_with_each_start_and_each_leader_and_no_write_fails() {
    let plane = ControlPlane::without_operators();
    let mut pair = Pair::start(&plane, launch());
    plane.create(&quota("team", 10_000)).ok();
    let first = path_for_pods(&plane);
    assert!(pair.replicas.iter().all(|replica| takes(replica, &first)));

    let mut count = 0;
    let mut write_until = |what: &str, is_done: &mut dyn FnMut() -> bool| {
        wait_until(what, || {
            count += 1;
            plane.create(&gpu_pod("team", &format!("p{count}"), 1)).ok();
            is_done()
        });
    };
    let mut old_leader = pair.replace(pair.leader());
    write_until("a change for the new replica", &mut || path_for_pods(&plane) != first);
    let second = path_for_pods(&plane);
    old_leader.stop();
    write_until("a change for the new leader", &mut || path_for_pods(&plane) != second);
    assert_eq!(pair.metric("admitd_unauthenticated_requests_total", &[]), 0.0);

    write_until("the earlier tokens to end", &mut || {
        let is_taken = |replica| takes(replica, &first) || takes(replica, &second);
        !pair.replicas.iter().any(is_taken)
    });
}

#[test]
fn a_deleted_key_comes_back_and_a_replaced_one_ends_the_old_tokens() {
    let plane = ControlPlane::without_operators();
    let admitd = launch().start_behind(&plane);
    let secret = plane.until_there(&named("v1", "Secret", "admitd-system", "admitd-webhook-key"));
    plane.delete(&secret).ok();
    plane.dry_run(&gpu_pod("team", "p", 1)).ok();
    assert_eq!(plane.until_there(&secret)["data"]["key"], secret["data"]["key"]);

    // The runbook's step after a leak.
    let leaked = path_for_pods(&plane);
    let key = json!({"stringData": {"key": "k".repeat(32)}});
    plane.patch(&secret, key).ok();
    wait_until("the old token to end", || !takes(&admitd, &leaked));
    plane.until_admitted(&gpu_pod("team", "p", 1));
}
