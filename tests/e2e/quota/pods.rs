//! Counting every kind, on an API server that has no controllers to undo what a tenant forges.

use admitd_testkit::objects::*;
use admitd_testkit::{ControlPlane, PodWatch, Reply, crds, wait_until};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{assert_both_reserved, burst, counting_pods, entries, impose, ungated};
use crate::{admitd_on, assert_has, launch, write, yaml_documents};

#[test]
fn bursts_of_bare_and_forged_pods_and_claims_get_exactly_the_cap() {
    let (plane, pair) = counting_pods();
    let watch = PodWatch::start(&plane, |_, _| {});
    let teams = ["bare", "ghost", "forged", "mixed", "claims"];
    for team in teams {
        plane.create(&namespace(team)).ok();
        impose(&plane, &pair, &quota(team, 8));
    }
    let pod = |team, index: usize| gpu_pod(team, &format!("p{index}"), 1);
    assert_eq!(burst(64, |index| plane.create(&pod("bare", index))), 8);

    let ghost = deployment("ghost", "ghost", 9).with(json!({"metadata": {"uid": "made-up"}}));
    burst(64, |index| plane.create(&owned_by(&pod("ghost", index), &ghost)));

    let owner = plane.create(&deployment("forged", "web", 5)).ok();
    burst(64, |index| plane.create(&owned_by(&pod("forged", index), &owner)));
    // The others have a controller, so they wait, unless they lost a race for the last room.
    for team in ["ghost", "forged"] {
        wait_until("the cap to fill", || ungated(&plane, team).len() == 8);
    }

    let pod_or_deployment = |index: usize| match index % 2 {
        0 => pod("mixed", index),
        _ => deployment("mixed", &format!("d{index}"), 1),
    };
    assert_eq!(burst(64, |index| plane.create(&pod_or_deployment(index))), 8);

    let devices = json!({"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu.nvidia.com", "count": 4}}]}});
    let claim =
        |index| named("resource.k8s.io/v1", "ResourceClaim", "claims", &format!("c{index}")).with_spec(devices.clone());
    assert_eq!(burst(16, |index| plane.create(&claim(index))), 2);

    assert_eq!(["bare", "ghost", "forged"].map(|team| watch.peak_gpus(team)), [8; 3]);
    assert_both_reserved(&pair);
    wait_until("the ledger to empty", || entries(&plane).is_empty());
}

#[test]
fn with_every_replica_down_only_gpu_pods_are_held_up() {
    let (plane, mut pair) = counting_pods();
    let stored = plane.create(&gpu_pod("team", "running", 1)).ok();
    for replica in &mut pair.replicas {
        replica.signal("KILL");
        wait_until("the replica to die", || replica.exit_status().is_some());
    }

    let web = plane.create(&deployment("team", "web", 1)).ok();
    plane.patch_at(&web, "scale", json!({"spec": {"replicas": 5}})).ok();
    plane
        .patch(
            &stored,
            json!({"metadata": {"labels": {"a": "b"}, "annotations": {"c": "d"}}}),
        )
        .ok();
    plane.create(&gpu_pod("kube-system", "plugin", 1)).ok();

    let with_container = |fields: Value| {
        let container = json!({"name": "main", "image": "example"}).with(fields);
        pod("team", "probe").with_spec(json!({"containers": [container]}))
    };
    let limited = |name: &str, amount: &str| with_container(json!({"resources": {"limits": {name: amount}}}));
    let visible =
        |fields: Value| with_container(json!({"env": [json!({"name": "NVIDIA_VISIBLE_DEVICES"}).with(fields)]}));
    for ordinary in [
        pod("team", "probe"),
        limited("nvidia.com/gpu", "0"),
        limited("example.com/nic", "1"),
        visible(json!({"value": "void"})),
        visible(json!({})),
        crowded_pod(32, 500),
    ] {
        plane.dry_run(&ordinary).ok();
    }
    let init = json!({"initContainers": [gpu_pod_spec(1)["containers"][0].with(json!({"name": "init"}))]});
    for guarded in [
        gpu_pod("team", "probe", 1),
        pod("team", "probe").with_spec(init),
        limited("nvidia.com/mig-1g.5gb", "1"),
        limited("nvidia.com/gpumem", "3000"),
        limited("deviceclass.resource.kubernetes.io/gpu.nvidia.com", "1"),
        pod("team", "probe").with_spec(json!({"containers": [{
            "name": "main", "image": "example", "resources": {"requests": {"deviceclass.resource.kubernetes.io/gpu.nvidia.com": 1}},
        }]})),
        pod("team", "probe").annotated("gpu-fraction", "0.5"),
        pod("team", "probe").with_spec(json!({"resourceClaims": [{"name": "a", "resourceClaimName": "b"}]})),
        visible(json!({"value": "all"})),
        visible(json!({"valueFrom": {"configMapKeyRef": {"name": "a", "key": "b"}}})),
        // These are too large to look through, which is no error either.
        crowded_pod(33, 0),
        crowded_pod(1, 50_000),
    ] {
        assert_has(
            plane.dry_run(&guarded).message(),
            &[r#"failed calling webhook "gpu-quota.pods.admitd.dev""#],
        );
    }
    let plain = plane.create(&pod("team", "plain")).ok();
    plane.delete(&plain).ok();
    plane
        .delete(&plane.create(&gpu_pod("kube-system", "other", 1)).ok())
        .ok();
    allocate(&plane, "nic.example.com").ok();
    assert_has(
        allocate(&plane, "gpu.nvidia.com").message(),
        &["failed calling webhook"],
    );

    let share = json!({"metadata": {"annotations": {"gpu-memory": "1"}}});
    assert_has(plane.patch(&stored, share).message(), &["failed calling webhook"]);
}

/// Makes a claim, and allocates it a device of `driver` as the scheduler would.
fn allocate(plane: &ControlPlane, driver: &str) -> Reply {
    let request = json!({"name": "device", "exactly": {"deviceClassName": driver}});
    let claim = named("resource.k8s.io/v1", "ResourceClaim", "team", driver)
        .with_spec(json!({"devices": {"requests": [request]}}));
    plane.create(&claim).ok();
    let device = json!({"request": "device", "driver": driver, "pool": "a", "device": "b"});
    plane.patch_at(
        &claim,
        "status",
        json!({"status": {"allocation": {"devices": {"results": [device]}}}}),
    )
}

/// A Pod without GPUs that is as costly for the filter as one of its size can be.
fn crowded_pod(containers: usize, variables: usize) -> Value {
    // One name for all: the API server tracks each distinct one in managedFields, and can time out on so many.
    let env = vec![json!({"name": "V"}); variables];
    let long_name = |index| format!("{}.example.com/{index:0>63}", "x".repeat(63));
    let limits: Value = (0..16).map(|index| (long_name(index), "1")).collect();
    let container = |name: String| json!({"name": name, "image": "x", "env": env, "resources": {"limits": limits}});
    let list = |prefix: &str| -> Value {
        (0..containers)
            .map(|index| container(format!("{prefix}{index}")))
            .collect()
    };
    pod("team", "probe").with_spec(json!({"containers": list("c"), "initContainers": list("i")}))
}

#[test]
fn each_kind_is_refused_at_apply_once_the_config_counts_it() {
    let plane = ControlPlane::without_operators();
    let only_jobs = json!({"policies": {"gpu-quota": {"workloads": ["jobs.batch"]}}});
    let admitd = launch().config(only_jobs).start_behind(&plane);
    plane.create(&quota("team", 5)).ok();
    let workloads = yaml_documents(include_str!("workloads.yaml"));
    plane.dry_run(&workloads[0]).ok();

    let trainer = json!({
        "resource": "trainers.acme.io", "version": "v1", "kind": "Trainer",
        "pods": [{"template": "object.spec.template", "replicas": "object.spec.workers + 1"}],
    });
    let config = json!({"policies": {"gpu-quota": {"workloads": ["*"], "kinds": [trainer]}}});
    admitd.reconfigure(&config);
    for workload in &workloads {
        let api_version = workload["apiVersion"].as_str().unwrap();
        let kind = workload["kind"].as_str().unwrap();
        if api_version.contains('.') && !api_version.starts_with("resource.k8s.io") {
            plane.install_crd(&crds::crd(api_version, kind, false));
        }
        plane.until_denied(workload, &format!("{kind} six needs 6 GPUs"));
    }

    // An error in a filter would let these pass.
    let owner = |api_version, kind| named(api_version, kind, "team", "owner").with(json!({"metadata": {"uid": "1"}}));
    plane
        .dry_run(&owned_by(&workloads[0], &owner("batch/v1", "CronJob")))
        .denied("needs 6 GPUs");
    plane
        .dry_run(&owned_by(&workloads[0], &owner("v1", "ConfigMap")))
        .denied("needs 6 GPUs");
    let nightly = json!({"schedule": "0 1 * * *", "jobTemplate": {"spec": {"template": {"spec": gpu_pod_spec(6).with(json!({"restartPolicy": "Never"}))}}}});
    plane
        .dry_run(&named("batch/v1", "CronJob", "team", "nightly").with_spec(nightly))
        .denied("could never start");
    let link = plane.create(&owned_by(&workloads[0], &owner("v1", "Pod"))).ok();
    plane
        .patch(&link, json!({"metadata": {"ownerReferences": null}}))
        .denied("needs 6 GPUs");

    let group = workloads
        .iter()
        .find(|workload| workload["kind"] == "LeaderWorkerSet")
        .unwrap();
    plane.create(&group.with_spec(json!({"replicas": 1}))).ok();
    let scaled = plane.patch_at(group, "scale", json!({"spec": {"replicas": 2}}));
    scaled.denied("spec.replicas: exceeded quota: LeaderWorkerSet six needs 6 GPUs");

    // A Deployment that gains GPUs was not in the view before.
    let web = plane
        .create(&deployment("team", "web", 2).with_spec(json!({"template": {"spec": gpu_pod_spec(0)}})))
        .ok();
    plane.patch_at(&web, "scale", json!({"spec": {"replicas": 3}})).ok();
    plane
        .patch(&web, deployment("team", "web", 3))
        .denied("Deployment web needs 3 GPUs, and 2 are free");

    a_pod_counts_until_its_grace_period_is_over(&plane);
    the_commands_follow_the_config(&plane, &config);
}

fn a_pod_counts_until_its_grace_period_is_over(plane: &ControlPlane) {
    // No kubelet confirms that it has stopped, so it stays.
    let stuck = gpu_pod("team", "stuck", 2).with_spec(json!({"nodeName": "lost"}));
    plane.create(&stuck).ok();
    let options = json!({"gracePeriodSeconds": 3});
    let deleted = plane
        .call("DELETE", &admitd_testkit::path_of(&stuck), "application/json", &options)
        .ok();
    let ends_at: Timestamp = deleted["metadata"]["deletionTimestamp"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap();
    plane.until_admitted(&gpu_pod("team", "next", 2));
    assert!(
        Timestamp::now() + SignedDuration::from_millis(1) >= ends_at,
        "it was freed early"
    );
    assert!(plane.get(&stuck).is_some());
}

fn the_commands_follow_the_config(plane: &ControlPlane, config: &Value) {
    let folder = tempfile::tempdir().unwrap();
    let config = write(&folder, "config.json", config.to_string());
    plane.create_all([
        &namespace("free"),
        &gpu_pod("free", "loose", 4),
        &gpu_pod("team", "bare", 2),
    ]);

    let usage = admitd_on(plane, &["quota", "--config", &config]).ok();
    assert_has(&usage, &["5/5", "team/six (3), team/bare (2)"]);
    let only_jobs = json!({"policies": {"gpu-quota": {"workloads": ["jobs.batch"]}}});
    let only_jobs = write(&folder, "jobs.json", only_jobs.to_string());
    let uncounted = admitd_on(plane, &["quota", "--uncounted", "--config", &only_jobs]).ok();
    assert_eq!(
        uncounted,
        "NAMESPACE  NAME        GPUS  ROOT        WHY\n\
         free       pods/loose  4     pods/loose  no quota covers the namespace\n\
         team       pods/bare   2     pods/bare   its root's kind is not in gpu-quota.workloads\n"
    );
    let wafers = json!({"acme.io/wafer": "3"});
    let container = json!({"name": "main", "image": "example", "resources": {"limits": wafers}});
    plane.create_all([
        &named("v1", "Node", "", "odd").with(json!({"status": {"capacity": wafers}})),
        &pod("free", "odd").with_spec(json!({"containers": [container]})),
    ]);
    let uncounted = crate::json(&admitd_on(plane, &["quota", "--uncounted", "-o", "json", "--config", &config]).ok());
    assert_eq!(uncounted["uncounted"].as_array().unwrap().len(), 1);
    assert_eq!(uncounted["uncounted"][0]["reason"], "no-quota");
    assert_eq!(
        uncounted["otherResources"],
        json!([{"resource": "acme.io/wafer", "pods": 1, "devices": 3}])
    );

    let manifest = write(&folder, "more.json", deployment("team", "more", 1).to_string());
    let checked = admitd_on(plane, &["check", "--cluster", "--config", &config, &manifest]);
    assert_has(&checked.stdout, &["Deployment more needs 1 GPU, and 0 are free"]);
    assert_has(&admitd_on(plane, &["audit", "--config", &config]).ok(), &["0 denied"]);
    plane.patch(&quota("team", 5), quota("team", 4)).ok();
    let audited = admitd_on(plane, &["audit", "--config", &config]);
    assert_has(&audited.stdout, &["Pod bare needs 2 GPUs, and 1 is free", "2 denied"]);
}
