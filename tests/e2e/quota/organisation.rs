//! ClusterGPUQuotas: the guide's organisation, races for a pool, and raises.

use admitd_testkit::objects::*;
use admitd_testkit::{ControlPlane, Pair, in_parallel, wait_until};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::assert_both_reserved;
use crate::{admitd, admitd_on, assert_has, launch};

const GUIDE: &str = "testdata/organisation";

#[test]
fn the_guide_does_what_it_says() {
    let guide = std::fs::read_to_string("docs/operations/organisation.md").unwrap();
    let config = format!("{GUIDE}/config.yaml");
    let plane = ControlPlane::without_operators();
    let server = launch().args(["--config", &config]).start_behind(&plane);
    plane.kubectl_line(&format!("apply -f {GUIDE}/cluster"));
    server.until_metric("admitd_quota_ready", &[], |ready| ready == 17.0);
    plane.kubectl_line(&format!("apply -f {GUIDE}/workloads.yaml"));
    // The status may be written between two of the workloads, and the last one is another unit's.
    let available = json!({"h100": 6, "l4": 16, "a100-slice": 47});
    let research = plane.until(&cluster_quota("research", json!({})), |quota| {
        quota["status"]["used"]["models"]["h100"] == 10 && quota["status"]["available"]["models"] == available
    });

    let refused = plane.kubectl(&["apply", "-f", &format!("{GUIDE}/denied.yaml")], "");
    let (_, denial) = refused.stderr.split_once("denied the request: ").unwrap();
    assert_has(&guide, &[denial.trim()]);
    plane.until(&research, |quota| quota["status"]["admissionDenials"] == 1);
    assert_has(&plane.kubectl_line("get cgq research"), &["PARENT", "company", "True"]);

    // The same in the cluster and from the files, and the guide shows some of it.
    let live = admitd_on(&plane, &["quota", "--config", &config]).ok();
    let workloads = format!("{GUIDE}/workloads.yaml");
    let state = [
        "--config",
        &config,
        "--state",
        &format!("{GUIDE}/cluster"),
        "--state",
        &workloads,
    ];
    assert_eq!(live, admitd(&[&["quota"], &state[..]].concat(), "").ok());
    let shown = |command: &str| guide.split(command).nth(1).unwrap().split("```").next().unwrap();
    let excerpt: Vec<&str> = shown("$ admitd quota\n").lines().filter(|line| *line != "…").collect();
    assert_has(&live, &excerpt);
    let of_tenant = admitd(&[&["quota", "-n", "vision"], &state[..]].concat(), "").ok();
    assert_eq!(of_tenant, shown("$ admitd quota -n vision\n"));
    assert_has(&admitd_on(&plane, &["quota"]).stderr, &["pass the server's --config"]);

    plane
        .create(&gpu_pod("sandbox", "big", 1))
        .denied("limits.models.h100 of ClusterGPUQuota unclaimed is 0");
    let typo = cluster_quota("typo", json!({"limits": {"models": {"h10": 1}}}));
    plane.create(&typo).denied(r#"did you mean "h100"?"#);
}

/// Sends 24 Pods for each of `teams` at once, and returns how many are admitted.
fn race(plane: &ControlPlane, teams: &[&str], model: &str, field: &str) -> usize {
    let count = 24 * teams.len();
    let replies = in_parallel(count, count, |index| {
        let pod = gpu_pod(teams[index % teams.len()], &format!("{model}-{index}"), 1);
        plane.create(&pod.with_spec(json!({"nodeSelector": {"product": model}})))
    });
    for reply in replies.iter().filter(|reply| !reply.is_ok()) {
        reply.denied(field);
    }
    replies.iter().filter(|reply| reply.is_ok()).count()
}

#[test]
fn teams_that_race_fill_their_pool_exactly_and_leave_a_guarantee_whole() {
    let plane = ControlPlane::without_operators();
    let pair = Pair::start(&plane, launch().config(with_two_models()));
    let amount = |gpus: u32, h100: u32| json!({"gpus": gpus, "models": {"h100": h100}});
    for round in 1..=3 {
        let unit = format!("unit-{round}");
        let [a, b, guaranteed] = ["a", "b", "guaranteed"].map(|team| format!("{team}-{round}"));
        plane
            .create(&cluster_quota(&unit, json!({"limits": amount(20, 8)})))
            .ok();
        for (team, own) in [(&a, amount(0, 0)), (&b, amount(0, 0)), (&guaranteed, amount(6, 3))] {
            let spec = json!({"parent": unit, "namespaces": [team], "limits": amount(20, 8), "guaranteed": own});
            plane.create_all([&namespace(team), &cluster_quota(team, spec)]);
        }
        wait_until("both replicas to see the tree", || {
            pair.metric("admitd_quota_ready", &[]) == f64::from(2 * 4 * round)
        });
        let limit = |measure: &str| format!("limits.{measure} of ClusterGPUQuota {unit}");
        assert_eq!(race(&plane, &[&a, &b], "h100", &limit("models.h100")), 8 - 3);
        assert_eq!(race(&plane, &[&a, &b], "l4", &limit("gpus")), 20 - 6 - 5);
        assert_eq!(race(&plane, &[&guaranteed], "h100", &limit("models.h100")), 3);
        assert_eq!(race(&plane, &[&guaranteed], "l4", &limit("gpus")), 3);
        plane.until(&cluster_quota(&unit, json!({})), |quota| {
            quota["status"]["running"]["gpus"] == 20 && quota["status"]["available"] == amount(0, 0)
        });
    }
    assert_both_reserved(&pair);
}

#[test]
fn a_raise_ends_by_itself_in_the_verdicts_the_status_and_the_metrics() {
    let plane = ControlPlane::without_operators();
    let server = launch().start_behind(&plane);
    let raised_until = |until: Timestamp| {
        let raise = json!({"gpus": 8, "until": until, "reason": "launch"});
        cluster_quota(
            "cap",
            json!({"namespaces": ["team"], "limits": {"gpus": 2}, "raises": [raise]}),
        )
    };
    let limit_is = |gpus: u32| move |object: &Value| object["status"]["limits"]["gpus"] == gpus;
    let metric = || server.metric("admitd_quota_limit", &[("quota", "cap"), ("measure", "gpus")]);
    let quota = plane
        .create(&raised_until(Timestamp::now() + SignedDuration::from_hours(1)))
        .ok();
    plane.until(&quota, limit_is(10));
    plane.until(&applied_quota("team", "cap"), limit_is(10));
    plane.create(&deployment("team", "web", 6)).ok();
    assert_eq!(metric(), 10.0);

    // After this write, nothing happens in the cluster.
    let until = Timestamp::now() + SignedDuration::from_secs(4);
    plane.patch(&quota, raised_until(until)).ok();
    wait_until("the raise to end", || {
        let sent = Timestamp::now();
        let reply = plane.dry_run(&gpu_pod("team", "more", 1));
        let is_denied = reply.is_denial("limits.gpus of ClusterGPUQuota cap is 2; 6 are used");
        assert!(
            if is_denied {
                Timestamp::now() >= until
            } else {
                sent < until
            },
            "{reply:?}"
        );
        is_denied
    });
    plane.until(&quota, limit_is(2));
    plane.until(&applied_quota("team", "cap"), limit_is(2));
    assert_eq!(metric(), 2.0);
    assert_eq!(plane.get(&deployment("team", "web", 6)).unwrap()["spec"]["replicas"], 6);
}

#[test]
fn a_broken_quota_says_why_in_its_status() {
    let plane = ControlPlane::without_operators();
    let config = json!({"policies": {"gpu-quota-spec": {"mode": "off"}}});
    let _server = launch().config(config).start_behind(&plane);
    for (name, spec, reason) in [
        ("orphan", json!({"parent": "nobody"}), "ParentMissing"),
        ("loop", json!({"parent": "loop"}), "Cycle"),
        ("lost", json!({"limits": {"models": {"h100": 1}}}), "UnknownModel"),
        (
            "typo",
            json!({"namespaces": ["team"], "limits": {"memory": "80GB"}}),
            "Unreadable",
        ),
    ] {
        let quota = plane.create(&cluster_quota(name, spec)).ok();
        plane.until(&quota, |quota| quota["status"]["conditions"][0]["reason"] == reason);
    }
    let warnings = admitd_on(&plane, &["quota"]).stderr;
    assert_has(
        &warnings,
        &[
            "ClusterGPUQuota typo is unreadable at spec.limits.memory",
            "loop is its own ancestor",
        ],
    );
}

#[test]
fn models_are_printed_from_the_nodes_as_a_config_that_loads() {
    let plane = ControlPlane::bare();
    let nvidia = |product: &str, mib: &str| json!({"nvidia.com/gpu.product": product, "nvidia.com/gpu.memory": mib});
    let nodes = [
        (nvidia("NVIDIA-H100-80GB-HBM3", "81559"), "nvidia.com/gpu"),
        (nvidia("NVIDIA-H100-80GB-HBM3", "81559"), "nvidia.com/gpu"),
        (nvidia("NVIDIA-A100-SXM4-40GB", "40960"), "nvidia.com/gpu"),
        (nvidia("NVIDIA-A100-SXM4-80GB", "81920"), "nvidia.com/gpu"),
        (nvidia("NVIDIA-A100-SXM4-80GB", "81920"), "nvidia.com/mig-1g.10gb"),
        (
            json!({"cloud.google.com/gke-accelerator": "nvidia-l4"}),
            "nvidia.com/gpu",
        ),
        (
            json!({"amd.com/gpu.product-name": "AMD_Instinct_MI300X_OAM", "amd.com/gpu.vram": "192G"}),
            "amd.com/gpu",
        ),
        (json!({}), "nvidia.com/gpu"),
        (nvidia("NVIDIA-T4", "15360"), "cpu"),
        (nvidia("NVIDIA-H200-MIG-1g.18gb", "16384"), "nvidia.com/gpu"),
        (
            json!({"eks.amazonaws.com/instance-gpu-name": "a10g"}),
            "volcano.sh/vgpu-number",
        ),
        (json!({}), "habana.ai/gaudi"),
    ];
    for (index, (labels, resource)) in nodes.into_iter().enumerate() {
        let fields = json!({"metadata": {"labels": labels}, "status": {"capacity": {resource: "8"}}});
        plane
            .create(&named("v1", "Node", "", &format!("node-{index}")).with(fields))
            .ok();
    }
    let printed = admitd_on(&plane, &["print", "models", "--cluster"]);
    assert_has(&printed.stderr, &["no known label names the nvidia.com/gpu of node-7"]);
    let printed = printed.ok();
    let product = |name: &str, memory: &str| json!({"nodeLabels": {"nvidia.com/gpu.product": name}, "memory": memory});
    let expected = json!({
        "h100": product("NVIDIA-H100-80GB-HBM3", "80Gi"),
        "a100-sxm4-40gb": product("NVIDIA-A100-SXM4-40GB", "40Gi"),
        "a100-sxm4-80gb": product("NVIDIA-A100-SXM4-80GB", "80Gi"),
        "h200-mig-1g.18gb": product("NVIDIA-H200-MIG-1g.18gb", "16Gi"),
        "a10g": {"nodeLabels": {"eks.amazonaws.com/instance-gpu-name": "a10g"}},
        "gaudi": {"resource": "habana.ai/gaudi"},
        "mig-1g.10gb": {"resource": "nvidia.com/mig-1g.10gb"},
        "l4": {"nodeLabels": {"cloud.google.com/gke-accelerator": "nvidia-l4"}},
        "mi300x": {"nodeLabels": {"amd.com/gpu.product-name": "AMD_Instinct_MI300X_OAM"}, "resource": "amd.com/gpu", "memory": "192Gi"},
    });
    assert_eq!(
        crate::yaml_documents(&printed)[0]["policies"]["gpu-quota"]["models"],
        expected
    );
    admitd(&["print", "policies", "--config", "-"], printed).ok();
}
