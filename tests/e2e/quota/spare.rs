//! Preemptible work and bookings, with Kubernetes' own controllers and two replicas.

use std::collections::BTreeSet;

use admitd_testkit::objects::*;
use admitd_testkit::{
    ControlPlane, Controllers, Pair, STOPPING_MILLISECONDS, in_parallel, path_of, wait_for, wait_until,
};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{counting_pods, ungated};
use crate::{admitd_on, assert_has};

/// The quotas `NAME` of 16, `NAME-owner` with a guarantee of 8, and `NAME-guest`. Returns the last two, which are
/// namespaces too.
fn pool(plane: &ControlPlane, pair: &Pair, name: &str) -> [String; 2] {
    let teams = ["owner", "guest"].map(|team| format!("{name}-{team}"));
    for (team, guaranteed) in teams.iter().zip([8, 0]) {
        let spec = json!({"parent": name, "namespaces": [team], "guaranteed": {"gpus": guaranteed}});
        plane.create_all([&namespace(team), &cluster_quota(team, spec)]);
    }
    plane.create(&cluster_quota(name, json!({"limits": {"gpus": 16}}))).ok();
    until_metric(pair, "admitd_quota_limit", name, 16);
    teams
}

#[track_caller]
fn until_metric(pair: &Pair, metric: &str, quota: &str, gpus: u32) {
    wait_until(&format!("both replicas to have {gpus} in {metric} of {quota}"), || {
        pair.metric(metric, &[("quota", quota), ("measure", "gpus")]) == f64::from(2 * gpus)
    });
}

fn slow_to_stop(workload: Value, milliseconds: u32) -> Value {
    workload.with_spec(
        json!({"template": {"metadata": {"annotations": {STOPPING_MILLISECONDS: milliseconds.to_string()}}}}),
    )
}

#[track_caller]
fn until_ready(plane: &ControlPlane, job: &Value) -> Value {
    plane.until(job, |job| job["status"]["ready"] == job["spec"]["parallelism"])
}

fn is_target(pod: &Value) -> bool {
    let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|condition| condition["type"] == "DisruptionTarget")
}

/// The Jobs of `team` that have had a Pod preempted.
fn preempted_jobs(controllers: &Controllers, team: &str) -> BTreeSet<String> {
    let targets = controllers
        .pods
        .that_ever(|pod| pod["metadata"]["namespace"] == team && is_target(pod));
    targets
        .iter()
        .map(|pod| pod["metadata"]["labels"]["job-name"].as_str().unwrap().into())
        .collect()
}

#[test]
fn an_owner_gets_its_guarantee_back_and_no_job_fails_even_if_the_leader_dies_meanwhile() {
    let (plane, mut pair) = counting_pods();
    let controllers = Controllers::start(&plane);
    let [owner, guest] = pool(&plane, &pair, "pool");
    let jobs = ["a", "b", "c", "d"].map(|name| {
        plane
            .create(&preemptible(&slow_to_stop(job(&guest, name, 4), 1500)))
            .ok()
    });
    jobs.iter().for_each(|job| drop(until_ready(&plane, job)));
    let status = plane.until(&cluster_quota("pool", json!({})), |pool| {
        pool["status"]["preemptible"]["gpus"] == 16
    });
    assert_eq!(
        (&status["status"]["used"]["gpus"], &status["status"]["spare"]["gpus"]),
        (&json!(0), &json!(0))
    );

    for (round, kills_leader) in [false, true].into_iter().enumerate() {
        let leader = pair.leader();
        let regular = plane
            .create(&job(&owner, &format!("own-{round}"), 1).with_spec(json!({"template": {"spec": gpu_pod_spec(8)}})))
            .ok();
        if kills_leader {
            wait_until("a Pod to be marked", || {
                plane.list(&pod(&guest, "")).iter().any(is_target)
            });
            pair.replicas[leader].kill();
            pair.replace(leader);
        }
        until_ready(&plane, &regular);
        until_metric(&pair, "admitd_quota_preemptible", "pool", 8);
        wait_until("the Jobs that stopped to wait at the gate", || {
            plane.list(&pod(&guest, "")).len() == 16 && ungated(&plane, &guest).len() == 8
        });
        if !kills_leader {
            let stopped = preempted_jobs(&controllers, &guest);
            assert_eq!(stopped.len(), 2);
            assert_has(
                &plane.until_event(&guest, "Preempted", stopped.first().unwrap()),
                &["4 Pods of Job", "the quota pool needs its gpus back"],
            );
            plane.until(&cluster_quota("pool", json!({})), |pool| {
                pool["status"]["preemptions"] == 2
            });
            assert_eq!(pair.metric("admitd_quota_preemptions_total", &[("quota", "pool")]), 2.0);
            assert_has(
                &admitd_on(&plane, &["quota"]).ok(),
                &["pool: preemptible work runs on 8 GPUs, with 0 more to spare; 2 preemptions"],
            );
            wait_until("the guest to see what waits", || {
                admitd_on(&plane, &["quota", "-n", &guest])
                    .ok()
                    .contains("pool (no-spare-gpus)")
            });
        }
        plane.kubectl_line(&format!("delete job -n {owner} own-{round}"));
        for job in &jobs {
            let resumed = until_ready(&plane, job);
            assert_eq!(resumed["status"]["failed"], Value::Null, "{resumed}");
            assert_eq!(resumed["spec"], job["spec"]);
            assert_eq!(resumed["metadata"]["annotations"], job["metadata"]["annotations"]);
        }
    }
    let targets = controllers.pods.that_ever(is_target);
    assert_eq!(targets.len(), 16);
    assert_eq!(controllers.pods.peak_gpus_in(&[&owner, &guest]), 16);
}

type Scene = fn(&ControlPlane, &Pair, &str, &str);

#[test]
fn the_label_gains_a_tenant_no_regular_gpus_and_no_turn() {
    let (plane, pair) = counting_pods();
    let controllers = Controllers::start(&plane);
    let scenes: [(&str, Scene); 4] = [
        ("relabel", a_workload_changes_sides),
        ("cheat", a_tenant_edits_pods),
        ("bare", bare_pods_and_replicas_stop_one_by_one),
        ("burst", a_burst_gets_what_is_spare),
    ];
    in_parallel(scenes.len(), scenes.len(), |index| {
        let (name, scene) = scenes[index];
        let [owner, guest] = pool(&plane, &pair, name);
        scene(&plane, &pair, &owner, &guest);
        assert!(controllers.pods.peak_gpus_in(&[&owner, &guest]) <= 16, "{name}");
    });
    let is_regular = |pod: &Value| pod["metadata"]["labels"]["admitd.dev/preemptible"] != "true";
    assert_eq!(
        controllers.pods.that_ever(|pod| is_target(pod) && is_regular(pod)),
        [Value::Null; 0]
    );
}

fn pod_of_job(plane: &ControlPlane, team: &str, job: &str) -> Value {
    wait_for(&format!("a Pod of {job}"), || {
        let pods = plane.list(&pod(team, ""));
        let own = pods.iter().find(|pod| pod["metadata"]["labels"]["job-name"] == job)?;
        Some(pod(team, own["metadata"]["name"].as_str()?))
    })
}

fn without_label() -> Value {
    json!({"metadata": {"labels": {"admitd.dev/preemptible": null}}})
}

fn a_workload_changes_sides(plane: &ControlPlane, pair: &Pair, _: &str, guest: &str) {
    let [small, large] =
        [("small", 6), ("large", 10)].map(|(name, pods)| plane.create(&preemptible(&job(guest, name, pods))).ok());
    until_metric(pair, "admitd_quota_preemptible", guest, 16);
    plane.patch(&large, without_label()).denied("Job large needs 10 GPUs");
    plane.patch(&small, without_label()).ok();
    until_metric(pair, "admitd_quota_preemptible", guest, 10);
    until_metric(pair, "admitd_quota_used", guest, 6);
    plane.patch(&small, preemptible(&json!({}))).ok();
    until_metric(pair, "admitd_quota_preemptible", guest, 16);
    until_metric(pair, "admitd_quota_used", guest, 0);
}

fn a_tenant_edits_pods(plane: &ControlPlane, pair: &Pair, owner: &str, guest: &str) {
    plane.kubectl_line(&format!(
        "create rolebinding edit -n {guest} --clusterrole=edit --user=alice"
    ));
    let alice = plane.client("alice");
    let regular = plane.create(&deployment(guest, "regular", 8)).ok();
    let borrower = plane.create(&preemptible(&job(guest, "borrower", 8))).ok();
    until_ready(plane, &borrower);
    until_metric(pair, "admitd_quota_running", guest, 16);
    let borrowed = pod_of_job(plane, guest, "borrower");
    wait_until("the role to work", || alice.read(&path_of(&borrowed)).is_ok());
    alice.patch(&borrowed, without_label()).denied("exceeded quota");
    let options = json!({"gracePeriodSeconds": 86400});
    alice
        .call("DELETE", &path_of(&borrowed), "application/json", &options)
        .denied("must stop within 120 s");

    // Near etcd's limit, a Pod could be neither marked nor deleted.
    let label = |index| (format!("padding-{index}"), Value::from("x".repeat(63)));
    let padding: serde_json::Map<_, _> = (0..14_000).map(label).collect();
    alice
        .patch(&borrowed, json!({"metadata": {"labels": padding}}))
        .denied("a preemptible Pod may have 1048576 bytes");

    // Room comes free that a Job of 12 cannot use. A Pod of that Job still cannot be let go by hand.
    plane.delete(&regular).ok();
    plane.create(&preemptible(&job(guest, "large", 12))).ok();
    until_metric(pair, "admitd_quota_running", guest, 8);
    let waiting = pod_of_job(plane, guest, "large");
    alice
        .patch(&waiting, json!({"spec": {"schedulingGates": null}}))
        .denied("must wait for its turn");

    // Pods that have lost their owner stay preemptible.
    plane.kubectl_line(&format!("delete job -n {guest} large"));
    plane.kubectl_line(&format!("delete job -n {guest} borrower --cascade=orphan"));
    until_ready(plane, &plane.create(&job(owner, "own", 12)).ok());
    until_metric(pair, "admitd_quota_preemptible", guest, 4);
}

fn bare_pods_and_replicas_stop_one_by_one(plane: &ControlPlane, pair: &Pair, owner: &str, guest: &str) {
    let replicas = plane
        .create(&preemptible(&slow_to_stop(deployment(guest, "web", 14), 300)))
        .ok();
    let bare = plane.create(&preemptible(&gpu_pod(guest, "bare", 2)).labelled("admitd.dev/priority", "low"));
    assert_has(&bare.warnings.join("\n"), &["if this Pod is preempted it is gone"]);
    until_metric(pair, "admitd_quota_preemptible", guest, 16);
    let regular = plane.create(&gpu_pod(owner, "regular", 5)).ok();
    assert_eq!(
        regular["spec"]["schedulingGates"],
        json!([{"name": "admitd.dev/quota"}])
    );
    plane.until(&regular, |pod| pod["status"]["phase"] == "Running");
    plane.until_gone(&bare.ok());
    plane.until(&replicas, |web| web["status"]["readyReplicas"] == 11);
    plane.delete(&regular).ok();
    plane.until(&replicas, |web| web["status"]["readyReplicas"] == 14);
}

fn a_burst_gets_what_is_spare(plane: &ControlPlane, pair: &Pair, _: &str, guest: &str) {
    for reply in in_parallel(32, 32, |index| {
        plane.create(&preemptible(&gpu_pod(guest, &format!("p{index}"), 1)))
    }) {
        assert!(
            reply.is_ok() || reply.is_denial("exceeded quota"),
            "{}",
            reply.message()
        );
    }
    until_metric(pair, "admitd_quota_preemptible", guest, 16);
}

#[test]
fn a_booking_starts_and_ends_by_itself_and_of_two_for_the_same_room_one_is_not_ready() {
    let (plane, pair) = counting_pods();
    let booked = |team: &str, from: Timestamp, seconds| {
        let until = from + SignedDuration::from_secs(seconds);
        let booking = json!({"gpus": 8, "from": from, "until": until, "reason": "paper"});
        cluster_quota(
            team,
            json!({"parent": "pool", "namespaces": [team], "limits": {"gpus": 0}, "bookings": [booking]}),
        )
    };
    plane
        .create(&cluster_quota("pool", json!({"limits": {"gpus": 8}})))
        .ok();
    until_metric(&pair, "admitd_quota_limit", "pool", 8);
    let from = Timestamp::now() + SignedDuration::from_secs(8);
    let quota = plane.create(&booked("team", from, 8)).ok();
    plane.until(&quota, |quota| quota["status"]["limits"]["gpus"] == 8);
    assert!(Timestamp::now() >= from);
    plane.until_admitted(&gpu_pod("team", "paper", 8));
    wait_until("the tenant to see the booking", || {
        admitd_on(&plane, &["quota", "-n", "team"])
            .ok()
            .contains("a booking of 8")
    });
    plane.until(&quota, |quota| {
        quota["status"]["limits"]["gpus"] == 0 && quota["status"]["schedule"] == json!([])
    });
    assert!(Timestamp::now() >= from + SignedDuration::from_secs(8));
    plane.until_denied(&gpu_pod("team", "paper", 1), "exceeded quota");

    let tomorrow = from + SignedDuration::from_hours(24);
    let replies = in_parallel(8, 8, |index| {
        plane.create(&booked(&format!("rival-{index}"), tomorrow, 3600))
    });
    let (admitted, denied): (Vec<_>, Vec<_>) = replies.into_iter().partition(|reply| reply.is_ok());
    denied
        .iter()
        .for_each(|reply| reply.denied("the earliest start at which it fits"));
    let mut admitted: Vec<Value> = admitted.into_iter().map(|reply| reply.ok()).collect();
    admitted.sort_by_key(|quota| {
        quota["metadata"]["resourceVersion"]
            .as_str()
            .unwrap()
            .parse::<u64>()
            .unwrap()
    });
    for (index, quota) in admitted.iter().enumerate() {
        let reason = if index == 0 { "Valid" } else { "Overbooked" };
        plane.until(quota, |quota| quota["status"]["conditions"][0]["reason"] == reason);
    }
}
