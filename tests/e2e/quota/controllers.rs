//! Kubernetes' own controllers under a quota. Each scene has a namespace of its own.

use admitd_testkit::objects::*;
use admitd_testkit::{ControlPlane, Controllers, STOPPING_MILLISECONDS, in_parallel, wait_until};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{assert_both_reserved, counting_pods, entries, impose};
use crate::{admitd_on, assert_has};

type Scene = fn(&ControlPlane, &str);

/// Each with its namespace, its cap, and the most that its Pods request at one time.
const SCENES: [(Scene, &str, u32, u64); 8] = [
    (four_kinds_come_up_at_exactly_the_cap, "kinds", 8, 8),
    (pods_that_are_slow_to_stop_are_replaced_at_the_cap, "slow", 8, 8),
    (
        a_rollout_at_the_cap_finishes_once_it_may_take_a_pod_down,
        "rollout",
        3,
        3,
    ),
    (a_rollout_surges_into_free_room, "surge", 4, 4),
    (relabelled_and_orphaned_pods_gain_nothing, "orphans", 2, 2),
    (an_autoscaler_gets_what_there_is, "autoscaler", 5, 5),
    (
        creates_that_resource_quota_refuses_do_not_starve_the_retries,
        "refused",
        1,
        1,
    ),
    (claims_count, "claims", 4, 0),
];

#[test]
fn workloads_that_fit_come_up_and_live_pods_never_pass_the_cap() {
    let (plane, pair) = counting_pods();
    let controllers = Controllers::start(&plane);
    in_parallel(SCENES.len(), SCENES.len(), |index| {
        let (scene, team, cap, _) = SCENES[index];
        plane.create(&namespace(team)).ok();
        impose(&plane, &pair, &quota(team, cap));
        scene(&plane, team);
    });
    for (_, team, _, peak) in SCENES {
        assert_eq!(controllers.pods.peak_gpus(team), peak, "{team}");
    }
    assert_both_reserved(&pair);
}

fn pods(plane: &ControlPlane, team: &str) -> Vec<Value> {
    let mut pods = plane.list(&pod(team, ""));
    pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
    pods
}

#[track_caller]
fn until_running(plane: &ControlPlane, team: &str, count: usize, image: &str) {
    wait_until(&format!("{count} Pods of {image} in {team}"), || {
        let runs = |pod: &Value| pod["status"]["phase"] == "Running" && pod["spec"]["containers"][0]["image"] == image;
        let pods = pods(plane, team);
        pods.len() == count && pods.iter().all(runs)
    });
}

/// Waits until a ReplicaSet reports a failure to create Pods that says `words`.
#[track_caller]
fn until_replica_failure(plane: &ControlPlane, team: &str, words: &str) {
    wait_until(&format!("a failure with {words:?} in {team}"), || {
        let events = plane.list(&named("v1", "Event", team, ""));
        let is_failure = |event: &&Value| event["reason"] == "FailedCreate";
        events
            .iter()
            .filter(is_failure)
            .any(|event| event["message"].as_str().unwrap().contains(words))
    });
}

/// Waits until a Pod and its Deployment have an Event that says `words`, and that `kubectl describe` would show.
#[track_caller]
fn until_waiting(plane: &ControlPlane, team: &str, words: &str) {
    for kind in ["Pod", "Deployment"] {
        wait_until(&format!("a {kind} that waits with {words:?} in {team}"), || {
            plane.list(&named("v1", "Event", team, "")).iter().any(|event| {
                let about = &event["involvedObject"];
                event["reason"] == "WaitingForQuota"
                    && about["kind"] == kind
                    && about["uid"].is_string()
                    && event["message"].as_str().unwrap().contains(words)
            })
        });
    }
}

fn pods_that_are_slow_to_stop_are_replaced_at_the_cap(plane: &ControlPlane, team: &str) {
    let slow = json!({"template": {"metadata": {"annotations": {STOPPING_MILLISECONDS: "500"}}}});
    let web = deployment(team, "web", 4).with_spec(slow.clone());
    let shards = deployment(team, "shards", 4)
        .with_spec(slow)
        .with(json!({"kind": "StatefulSet"}));
    for workload in plane.create_all([&web, &shards]) {
        plane.until(&workload, |workload| workload["status"]["readyReplicas"] == 4);
        plane.patch(&workload, new_image()).ok();
    }
    until_running(plane, team, 8, "next");

    let drained = pods(plane, team);
    for name in drained.iter().map(|pod| pod["metadata"]["name"].as_str().unwrap()) {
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
    until_running(plane, team, 8, "next");
    let events = plane.list(&named("v1", "Event", team, ""));
    assert!(events.iter().any(|event| event["reason"] == "WaitingForQuota"));
}

fn new_image() -> Value {
    let mut spec = gpu_pod_spec(1);
    spec["containers"][0]["image"] = "next".into();
    json!({"spec": {"template": {"spec": spec}}})
}

fn four_kinds_come_up_at_exactly_the_cap(plane: &ControlPlane, team: &str) {
    let template = json!({"spec": gpu_pod_spec(1).with(json!({"restartPolicy": "Never"}))});
    let job = json!({"parallelism": 2, "template": template});
    let schedule = json!({"schedule": "* * * * *", "concurrencyPolicy": "Forbid", "jobTemplate": {"spec": job}});
    let nightly = named("batch/v1", "CronJob", team, "nightly").with_spec(schedule);
    plane.create_all([
        &deployment(team, "web", 2),
        &deployment(team, "shards", 2).with(json!({"kind": "StatefulSet"})),
        &named("batch/v1", "Job", team, "sweep").with_spec(job),
        &nightly,
    ]);
    // A missed run starts at once.
    let earlier = Timestamp::now() - SignedDuration::from_mins(2);
    let status = json!({"status": {"lastScheduleTime": earlier.to_string()}});
    plane.patch_at(&nightly, "status", status).ok();
    until_running(plane, team, 8, "example");

    plane
        .create(&deployment(team, "more", 1))
        .denied("Deployment more needs 1 GPU, and 0 are free");
    plane
        .create(&gpu_pod(team, "bare", 1))
        .denied("Pod bare needs 1 GPU, and 0 are free");
    let scaled = plane.patch_at(&deployment(team, "web", 2), "scale", json!({"spec": {"replicas": 3}}));
    scaled.denied("spec.replicas: exceeded quota: Deployment web needs 3 GPUs, and 2 are free");

    // A StatefulSet's Pod comes back under the same name.
    let old = plane.get(&pod(team, "shards-0")).unwrap();
    plane.delete(&old).ok();
    plane.until(&old, |new| new["metadata"]["uid"] != old["metadata"]["uid"]);
    plane.until(&quota(team, 8), |quota| quota["status"]["usedGPUCount"] == 8);
}

fn a_rollout_at_the_cap_finishes_once_it_may_take_a_pod_down(plane: &ControlPlane, team: &str) {
    let web = plane.create(&deployment(team, "web", 3)).ok();
    until_running(plane, team, 3, "example");
    let updated = plane.patch(&web, new_image());
    assert_has(
        &updated.warnings.concat(),
        &["the rollout will wait", "maxSurge", "maxUnavailable"],
    );
    updated.ok();
    until_waiting(plane, team, "Deployment web needs 4 GPUs with this Pod");
    let shown = plane.until(&applied_quota(team, &format!("{team}.quota")), |quota| {
        quota["status"]["waiting"][0]["pods"] == 1
    });
    assert_eq!(shown["status"]["waiting"][0]["name"], "web");
    assert_has(
        &admitd_on(plane, &["quota", "-n", team]).ok(),
        &["WAITING", "rollout/quota (gpu-count)"],
    );

    let strategy = json!({"strategy": {"rollingUpdate": {"maxUnavailable": 1}}});
    assert_eq!(plane.patch(&web, json!({"spec": strategy})).warnings, [""; 0]);
    until_running(plane, team, 3, "next");
}

fn a_rollout_surges_into_free_room(plane: &ControlPlane, team: &str) {
    let web = plane.create(&deployment(team, "web", 3)).ok();
    until_running(plane, team, 3, "example");
    assert_eq!(plane.patch(&web, new_image()).warnings, [""; 0]);
    until_running(plane, team, 3, "next");
}

fn relabelled_and_orphaned_pods_gain_nothing(plane: &ControlPlane, team: &str) {
    let web = plane.create(&deployment(team, "web", 2)).ok();
    until_running(plane, team, 2, "example");
    let stray = pods(plane, team)[0].with(json!({"apiVersion": "v1", "kind": "Pod"}));
    plane
        .patch(&stray, json!({"metadata": {"labels": {"app": "stray"}}}))
        .ok();
    until_waiting(plane, team, "2 are held by live Pods");
    plane.delete(&stray).ok();
    until_running(plane, team, 2, "example");

    plane.kubectl_line(&format!(
        "delete deployment web -n {team} --cascade=orphan --wait=false"
    ));
    plane.until_gone(&web);
    plane.until_denied(
        &deployment(team, "again", 1),
        "orphans/quota is 2; 2 are used). Largest here: ReplicaSet web-",
    );
    assert_eq!(pods(plane, team).len(), 2);
}

fn an_autoscaler_gets_what_there_is(plane: &ControlPlane, team: &str) {
    let web = plane.create(&deployment(team, "web", 1)).ok();
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let spec = json!({"scaleTargetRef": target, "minReplicas": 7, "maxReplicas": 9});
    plane
        .create(&named("autoscaling/v2", "HorizontalPodAutoscaler", team, "web").with_spec(spec))
        .ok();
    until_running(plane, team, 5, "example");
    assert_eq!(plane.get(&web).unwrap()["spec"]["replicas"], 5);
    wait_until("an Event about the cut", || {
        plane.list(&named("v1", "Event", team, "")).iter().any(|event| {
            event["involvedObject"]["uid"] == web["metadata"]["uid"]
                && event["involvedObject"]["kind"] == "Deployment"
                && event["message"]
                    .as_str()
                    .unwrap()
                    .contains("the autoscaler gets 5 of 7 replicas")
        })
    });
    plane.until(&quota(team, 5), |quota| {
        quota["status"]["admissionDenials"].as_u64() > Some(0)
    });
}

fn creates_that_resource_quota_refuses_do_not_starve_the_retries(plane: &ControlPlane, team: &str) {
    let no_pods = named("v1", "ResourceQuota", team, "no-pods").with_spec(json!({"hard": {"pods": "0"}}));
    plane.create(&no_pods).ok();
    wait_until("the ResourceQuota", || {
        plane.dry_run(&pod(team, "probe")).message().contains("exceeded quota")
    });
    plane.create(&deployment(team, "web", 1)).ok();
    until_replica_failure(plane, team, "exceeded quota");

    let is_lost_pod =
        |entry: &Value| entry["write"]["resource"] == "pods" && entry["write"]["object"]["namespace"] == team;
    let entry = admitd_testkit::wait_for("the Pod's reservation", || entries(plane).into_iter().find(is_lost_pod));
    let deadline: Timestamp = entry["deadline"].as_str().unwrap().parse().unwrap();
    assert!(deadline < Timestamp::now() + SignedDuration::from_secs(30), "{entry}");
    plane.delete(&no_pods).ok();
    until_running(plane, team, 1, "example");
}

fn claims_count(plane: &ControlPlane, team: &str) {
    let request = json!({"name": "gpu", "exactly": {"deviceClassName": "gpu.nvidia.com", "count": 2}});
    let two_gpus = json!({"devices": {"requests": [request]}});
    let template =
        named("resource.k8s.io/v1", "ResourceClaimTemplate", team, "pair").with_spec(json!({"spec": two_gpus}));
    let claim = named("resource.k8s.io/v1", "ResourceClaim", team, "shared").with_spec(two_gpus);
    let claiming = json!({
        "containers": [{"name": "main", "image": "example", "resources": {"claims": [{"name": "gpu"}]}}],
        "resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "pair"}],
    });
    let decoder = |replicas| deployment(team, "decoder", replicas).with_spec(json!({"template": {"spec": claiming}}));
    plane.create(&template).ok();
    plane.create(&decoder(3)).denied("Deployment decoder needs 6 GPUs");
    plane.create(&decoder(2)).ok();
    wait_until("a claim for each Pod", || plane.list(&claim).len() == 2);
    plane
        .create(&claim)
        .denied("spec.devices: exceeded quota: ResourceClaim shared needs 2 GPUs, and 0 are free");
}
