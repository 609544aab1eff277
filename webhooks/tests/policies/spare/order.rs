//! Which work stops, and which starts.

use admitd_core::k8s::resource::Key;
use jiff::SignedDuration;
use serde_json::{Value, json};

use super::cluster::{Cluster, Kind, STARVATION, STOPPING_TIME, Work};
use super::settle;

/// A pool of 16 with the teams `a`, `b` and `owner`. `own` is merged into the spec of the last.
fn pool(own: Value) -> Cluster {
    let mut owner = json!({"parent": "pool", "guaranteed": {"gpus": 8}});
    json_patch::merge(&mut owner, &own);
    let team = || json!({"parent": "pool"});
    Cluster::new(&[
        ("pool", json!({"limits": {"gpus": 16}})),
        ("a", team()),
        ("b", team()),
        ("owner", owner),
    ])
}

/// Applies each in turn, and lets the cluster settle after each.
fn run(cluster: &mut Cluster, all: impl IntoIterator<Item = Work>) {
    for work in all {
        cluster.apply(&work).unwrap();
        settle(cluster);
    }
}

fn borrow(team: &str, name: &str, gpus: u64) -> Work {
    Work::job(team, name, gpus, 1).preemptible()
}

/// The workloads that have Pods running.
fn running(cluster: &Cluster) -> Vec<&str> {
    let mut names: Vec<&str> = cluster
        .pods
        .values()
        .filter(|pod| pod.runs())
        .map(|pod| &*pod.work.name)
        .collect();
    names.dedup();
    names
}

#[test]
fn the_lowest_priority_stops_first_then_the_newest_and_none_that_need_not() {
    let mut cluster = pool(json!({}));
    let low = Work {
        priority: "low",
        ..borrow("a", "low", 1)
    };
    run(
        &mut cluster,
        [
            low,
            borrow("a", "old", 7),
            borrow("a", "new", 4),
            borrow("a", "newest", 4),
        ],
    );
    run(&mut cluster, [Work::job("owner", "first", 1, 4)]);
    assert_eq!(cluster.preempted, ["newest"]);
    run(&mut cluster, [Work::job("owner", "second", 1, 1)]);
    assert_eq!(cluster.preempted, ["newest", "low"]);

    cluster.delete("first");
    cluster.delete("second");
    settle(&mut cluster);
    assert_eq!(running(&cluster), ["low", "new", "newest", "old"]);
}

#[test]
fn work_outside_its_teams_guarantee_stops_first() {
    let mut cluster = pool(json!({}));
    let low = Work {
        priority: "low",
        ..borrow("owner", "within", 8)
    };
    run(
        &mut cluster,
        [borrow("a", "outside", 8), low, Work::job("b", "regular", 1, 2)],
    );
    assert_eq!(cluster.preempted, ["outside"]);
}

#[test]
fn only_work_under_the_quota_that_is_short_stops_and_replicas_one_by_one() {
    let mut cluster = pool(json!({"limits": {"gpus": 8}}));
    let replicas = Work {
        kind: Kind::Replicas,
        ..borrow("owner", "own", 8)
    };
    run(
        &mut cluster,
        [replicas, borrow("a", "other", 4), Work::job("owner", "regular", 1, 2)],
    );
    assert_eq!(cluster.preempted, ["own", "own"]);
    assert_eq!(cluster.running(|pod| pod.work.name == "own"), 6);
}

#[test]
fn a_guarantee_that_is_not_lent_stays_empty_but_for_its_own_team() {
    let mut cluster = pool(json!({"lend": false}));
    assert_eq!(cluster.apply(&borrow("a", "large", 9)), Err(vec!["gpu-count"]));
    run(
        &mut cluster,
        [
            borrow("a", "first", 8),
            borrow("a", "second", 1),
            borrow("owner", "own", 8),
        ],
    );
    assert_eq!(running(&cluster), ["first", "own"]);
}

#[test]
fn work_stops_when_a_limit_falls_or_a_raise_ends() {
    let mut cluster = Cluster::new(&[]);
    let until = (cluster.now + SignedDuration::from_hours(1)).to_string();
    let raised = |gpus| json!({"limits": {"gpus": gpus}, "raises": [{"gpus": 4, "until": until, "reason": "night"}]});
    cluster.set_quota("a", raised(8));
    run(
        &mut cluster,
        ["first", "second", "third"].map(|name| borrow("a", name, 4)),
    );
    cluster.set_quota("a", raised(4));
    settle(&mut cluster);
    assert_eq!(cluster.preempted, ["third"]);
    cluster.pass_time(SignedDuration::from_hours(1));
    settle(&mut cluster);
    assert_eq!(running(&cluster), ["first"]);
}

#[test]
fn the_team_that_has_borrowed_least_starts_next() {
    let mut cluster = pool(json!({}));
    let urgent = Work {
        priority: "critical",
        ..borrow("a", "urgent", 4)
    };
    run(
        &mut cluster,
        [
            borrow("a", "stays", 12),
            borrow("a", "ends", 4),
            borrow("a", "early", 4),
            urgent,
            borrow("b", "late", 4),
        ],
    );
    cluster.delete("ends");
    settle(&mut cluster);
    assert_eq!(running(&cluster), ["late", "stays"]);
    cluster.delete("late");
    settle(&mut cluster);
    assert_eq!(running(&cluster), ["stays", "urgent"]);
}

#[test]
fn smaller_work_passes_until_the_larger_has_starved() {
    let mut cluster = pool(json!({}));
    run(
        &mut cluster,
        [
            borrow("a", "holder", 8),
            borrow("a", "large", 12),
            borrow("b", "small", 2),
        ],
    );
    assert_eq!(running(&cluster), ["holder", "small"]);
    cluster.pass_time(STARVATION);
    run(&mut cluster, [borrow("b", "later", 4)]);
    assert_eq!(running(&cluster), ["holder", "small"]);

    // Regular work leaves it too little, so nothing is kept for it any more.
    run(&mut cluster, [Work::job("owner", "service", 1, 5)]);
    cluster.delete("holder");
    settle(&mut cluster);
    assert_eq!(running(&cluster), ["later", "service", "small"]);
}

#[test]
fn a_job_keeps_the_room_of_the_pods_that_its_controller_has_yet_to_make() {
    let mut cluster = pool(json!({}));
    cluster.apply(&borrow("a", "first", 12)).unwrap();
    cluster.run_controllers(1);
    cluster.carry_out(cluster.plan());
    cluster
        .apply(&Work {
            kind: Kind::BarePod,
            pods: 1,
            gpus_of_pod: 8,
            ..borrow("b", "bare", 1)
        })
        .unwrap();
    cluster.carry_out(cluster.plan());
    settle(&mut cluster);
    assert_eq!((running(&cluster), cluster.preempted.len()), (vec!["first"], 0));
}

/// Ends one Pod of the workload, and waits until it is gone.
fn lose_a_pod(cluster: &mut Cluster, name: &str) {
    let is_first = std::cell::Cell::new(true);
    cluster.stop_pods(|pod| pod.work.name == name && is_first.replace(false));
    cluster.pass_time(STOPPING_TIME);
}

#[test]
fn a_job_that_grows_does_not_take_the_room_of_a_neighbours_lost_pod() {
    let mut cluster = pool(json!({}));
    run(&mut cluster, [borrow("b", "neighbour", 14), borrow("a", "grows", 2)]);
    lose_a_pod(&mut cluster, "neighbour");
    run(&mut cluster, [borrow("a", "grows", 3)]);
    assert_eq!(cluster.running(|pod| pod.work.name == "neighbour"), 14);
    assert_eq!(cluster.preempted, [""; 0]);

    cluster.delete("neighbour");
    settle(&mut cluster);
    assert_eq!(cluster.running(|_| true), 3);
}

#[test]
fn a_lost_pod_is_replaced_whatever_waits_in_its_namespace() {
    let mut cluster = pool(json!({}));
    run(&mut cluster, [Work::job("a", "started", 2, 8).preemptible()]);
    for index in 0..201 {
        cluster.apply(&borrow("a", &format!("backlog-{index}"), 1)).unwrap();
    }
    cluster.run_controllers(1);
    lose_a_pod(&mut cluster, "started");
    cluster.step();
    assert_eq!(cluster.running(|pod| pod.work.name == "started"), 16);
}

#[test]
fn work_that_no_node_takes_gives_up_its_room_only_if_other_work_waits_for_it() {
    let mut cluster = pool(json!({}));
    let stuck = Work {
        fits_a_node: false,
        ..borrow("a", "stuck", 12)
    };
    run(&mut cluster, [stuck, borrow("b", "small", 4)]);
    cluster.pass_time(SignedDuration::from_hours(1));
    run(&mut cluster, [borrow("b", "too-large", 13)]);
    assert_eq!(cluster.preempted, [""; 0]);
    run(&mut cluster, [borrow("b", "waits", 8)]);
    assert_eq!(cluster.preempted, ["stuck"]);
    assert_eq!(running(&cluster), ["small", "waits"]);
}

#[test]
fn no_room_is_kept_for_work_that_waits_for_replicas_to_end() {
    let mut cluster = pool(json!({}));
    let replicas = Work {
        kind: Kind::Replicas,
        ..borrow("a", "endless", 1)
    };
    run(&mut cluster, [replicas, borrow("a", "large", 16)]);
    cluster.pass_time(STARVATION);
    run(&mut cluster, [borrow("b", "small", 1)]);
    assert_eq!(running(&cluster), ["endless", "small"]);
}

#[test]
fn room_is_taken_back_for_a_regular_pod_behind_another_gate() {
    let mut cluster = pool(json!({}));
    run(&mut cluster, [borrow("a", "first", 8), borrow("a", "second", 8)]);
    cluster.apply_gated(&Work {
        kind: Kind::BarePod,
        ..Work::job("owner", "gated", 1, 8)
    });
    settle(&mut cluster);
    cluster.remove_gates(&[Key::new("owner", "gated")]);
    assert_eq!(running(&cluster), ["first", "gated"]);
}

#[test]
fn idle_work_stops_before_any_other() {
    let mut cluster = pool(json!({}));
    let important = Work {
        priority: "high",
        ..Work::job("a", "asleep", 1, 1).preemptible()
    };
    run(&mut cluster, [important, borrow("a", "newer", 15)]);
    let pod = cluster.pods.keys().next().unwrap();
    let text = format!("DCGM_FI_DEV_GPU_UTIL{{UUID=\"a\",namespace=\"a\",pod=\"{pod}\"}} 0\n");
    crate::activity::scrape(&mut cluster.view, "a", "node", &text, cluster.now);
    run(&mut cluster, [Work::job("owner", "regular", 1, 1)]);
    assert_eq!(cluster.preempted, ["asleep"]);
}
