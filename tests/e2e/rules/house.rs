//! Rules that nothing walks around, and that lock nothing.

use admitd_testkit::objects::*;
use admitd_testkit::{ControlPlane, Controllers, wait_until};
use serde_json::{Value, json};

use crate::{assert_has, guarded, launch};

fn job(name: &str) -> Value {
    let template = json!({"spec": gpu_pod_spec(1).with(json!({"restartPolicy": "Never"}))});
    named("batch/v1", "Job", "team", name).with_spec(json!({"template": template}))
}

fn pods_of(plane: &ControlPlane, label: &str, value: &str) -> Vec<Value> {
    let mut pods = plane.list(&pod("team", ""));
    pods.retain(|pod| pod["metadata"]["labels"][label] == value);
    pods
}

fn tolerates_gpus(spec: &Value) -> bool {
    let tolerations = spec["tolerations"].as_array().into_iter().flatten();
    tolerations
        .filter(|toleration| toleration["key"] == "nvidia.com/gpu")
        .count()
        == 1
}

#[test]
fn an_append_settles_after_one_rollout_and_locks_no_older_job() {
    let plane = ControlPlane::start();
    let _controllers = Controllers::start(&plane);
    let older = job("older");
    plane.create(&older).ok();
    wait_until("the Job's Pod", || pods_of(&plane, "job-name", "older").len() == 1);
    let config = std::fs::read_to_string("docs/cookbook/gpu-toleration/config.yaml").unwrap();
    let _admitd = launch()
        .config(serde_saphyr::from_str(&config).unwrap())
        .start_behind(&plane);
    wait_until("the rule", || {
        tolerates_gpus(&plane.dry_run(&job("newer")).ok()["spec"]["template"]["spec"])
    });

    let web = deployment("team", "web", 2).with_spec(json!({"strategy": {"type": "Recreate"}}));
    plane.create(&web).ok();
    let settles_with = |image: &str, replica_sets: usize| {
        wait_until("the Pods", || {
            let pods = pods_of(&plane, "app", "web");
            let is_current = |pod: &Value| pod["spec"]["containers"][0]["image"] == image;
            pods.len() == 2 && pods.iter().all(|pod| is_current(pod) && tolerates_gpus(&pod["spec"]))
        });
        let stored = plane.until(&web, |web| web["status"]["updatedReplicas"] == 2);
        assert_eq!(stored["status"]["collisionCount"], Value::Null);
        assert_eq!(
            plane.list(&named("apps/v1", "ReplicaSet", "team", "")).len(),
            replica_sets
        );
    };
    settles_with(
        web["spec"]["template"]["spec"]["containers"][0]["image"]
            .as_str()
            .unwrap(),
        1,
    );
    plane.kubectl_line("set image -n team deployment/web main=newer");
    settles_with("newer", 2);

    for (suspend, pods) in [(true, 0), (false, 1)] {
        plane.patch(&older, json!({"spec": {"suspend": suspend}})).ok();
        wait_until("the Job to follow", || {
            pods_of(&plane, "job-name", "older").len() == pods
        });
    }
    let running = pods_of(&plane, "job-name", "older").remove(0);
    let running = pod("team", running["metadata"]["name"].as_str().unwrap());
    plane
        .patch_at(&running, "status", json!({"status": {"phase": "Succeeded"}}))
        .ok();
    plane.until(&older, |job| job["status"]["completionTime"].is_string());
    plane.kubectl_line("delete -n team job/older --cascade=foreground");
    plane.until_gone(&running);
}

#[test]
fn no_subresource_is_a_way_around_a_rule_and_an_old_violation_can_only_shrink() {
    let plane = ControlPlane::start();
    let [large, free] =
        [("large", "small"), ("free", "large")].map(|(name, tier)| deployment("team", name, 3).labelled("tier", tier));
    plane.create_all([&large, &free, &pod("team", "p")]);
    let few = json!({
        "id": "few",
        "match": {"resources": ["deployments.apps"], "objectSelector": {"matchLabels": {"tier": "small"}}},
        "cel": "object.spec.replicas <= 2",
    });
    let no_debugging =
        json!({"id": "no-debugging", "match": {"podTemplates": true}, "cel": "!has(podSpec.ephemeralContainers)"});
    let _admitd = launch()
        .config(json!({"rules": [few, no_debugging]}))
        .start_behind(&plane);
    plane.until_denied(&large.with(json!({"metadata": {"name": "other"}})), "[few]");

    let replicas = |count: u32| json!({"spec": {"replicas": count}});
    plane.patch_at(&large, "scale", replicas(300)).denied("[few]");
    plane.patch(&large, replicas(4)).denied("[few]");
    plane.patch(&large, json!({"spec": {"paused": true}})).ok();
    plane.patch_at(&large, "scale", replicas(0)).ok();
    plane.patch_at(&large, "scale", replicas(3)).denied("[few]");
    plane.patch_at(&free, "scale", replicas(300)).ok();
    let debugger = json!({"spec": {"ephemeralContainers": [{"name": "shell", "image": "shell"}]}});
    plane
        .patch_at(&pod("team", "p"), "ephemeralcontainers", debugger)
        .denied("[no-debugging]");
}

#[test]
fn a_rollout_goes_team_by_team_and_a_denial_leaves_an_event() {
    let modes = json!([
        {"namespaces": ["legacy-*"], "mode": "off"},
        {"namespaceSelector": {"matchLabels": {"rules": "enforced"}}, "mode": "enforce"},
    ]);
    let lapsed = json!({"policies": "*", "namespaces": ["team"], "reason": "moving", "expires": "2020-01-31"});
    let missing = json!({"id": "typo", "match": {"resources": ["widgets.example.com"]}, "cel": "true"});
    let policies = json!({"isvc-name": {"mode": "warn", "modes": modes}});
    let (plane, admitd) = guarded(json!({"policies": policies, "exceptions": [lapsed], "rules": [missing]}));
    plane.create(&namespace("legacy-a").labelled("rules", "enforced")).ok();
    assert_eq!(plane.create(&isvc("legacy-a", "7b")).warnings, [""; 0]);
    assert_has(&plane.create(&isvc("team", "7b")).warnings.concat(), &["[isvc-name]"]);

    plane.kubectl_line("label namespace team rules=enforced");
    plane.until_denied(&isvc("team", "8b"), "2020-01-31");
    for _ in 0..20 {
        plane.create(&isvc("team", "8b")).denied("[isvc-name]");
    }
    assert_has(&plane.until_event("team", "Denied", "8b"), &["[isvc-name]"]);
    let events = plane.list(&named("v1", "Event", "team", ""));
    assert!(events.len() < 20, "{} Events", events.len());

    assert!(admitd.metric("admitd_exception_remaining_seconds", &[]) < 0.0);
    let labels = [("resource", "widgets.example.com")];
    admitd.until_metric("admitd_rule_resource_missing", &labels, |missing| missing == 1.0);
    admitd.until_logged("widgets.example.com");
}
