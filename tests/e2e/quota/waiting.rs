//! Pods behind the gate `admitd.dev/quota`, and every way in which it comes off. No controllers run here.

use admitd_testkit::objects::*;
use admitd_testkit::{ControlPlane, PodWatch, in_parallel, wait_until};
use serde_json::{Value, json};

use super::{counting_pods, impose, ungated};
use crate::{admitd_on, assert_has, launch};

/// Creates a Pod of one GPU that has a controller, and checks that it waits.
fn create_waiting(plane: &ControlPlane, team: &str, name: &str) -> Value {
    let owner = named("example.com/v1", "Pipeline", team, "steps").with(json!({"metadata": {"uid": "1"}}));
    let pod = plane.create(&owned_by(&gpu_pod(team, name, 1), &owner)).ok();
    assert_eq!(pod["spec"]["schedulingGates"], json!([{"name": "admitd.dev/quota"}]));
    pod
}

#[track_caller]
fn until_started(plane: &ControlPlane, pod: &Value) {
    plane.until(pod, |pod| pod["spec"]["schedulingGates"].is_null());
}

#[test]
fn a_tenant_who_strips_gates_gets_what_fits_and_the_rest_start_under_the_next_leader() {
    let (plane, mut pair) = counting_pods();
    let watch = PodWatch::start(&plane, |_, _| {});
    impose(&plane, &pair, &quota("team", 8));
    let holder = plane.create(&gpu_pod("team", "holder", 8)).ok();
    let metric = |name| pair.metric(name, &[("quota", "team/quota"), ("measure", "gpus")]);
    wait_until("both replicas to count the holder", || {
        metric("admitd_quota_running") == 16.0
    });
    let pods = in_parallel(64, 8, |index| create_waiting(&plane, "team", &format!("p{index}")));
    wait_until("both replicas to count the others", || {
        metric("admitd_quota_waiting") == 128.0
    });

    // The leader would else have let some go before the tenant could.
    let leader = pair.leader();
    pair.replicas[leader].kill();
    pair.replace(leader);
    plane.delete(&holder).ok();
    wait_until("the tenant to get the room", || {
        for reply in in_parallel(64, 64, |index| {
            plane.patch(&pods[index], json!({"spec": {"schedulingGates": null}}))
        }) {
            assert!(
                reply.is_ok() || reply.is_denial("exceeded quota"),
                "{}",
                reply.message()
            );
        }
        ungated(&plane, "team").len() >= 8
    });
    let first = ungated(&plane, "team");
    assert_eq!(first.len(), 8);

    for name in &first {
        plane.delete(&pod("team", name.as_str().unwrap())).ok();
    }
    wait_until("the next leader to fill the room", || {
        ungated(&plane, "team").len() == 8
    });
    assert_eq!(watch.peak_gpus("team"), 8);
}

#[test]
fn waiting_pods_start_in_order_and_whenever_the_quota_no_longer_holds() {
    let plane = ControlPlane::without_operators();
    let mut admitd = launch().start_behind(&plane);
    let full = |team: &str| {
        plane.create_all([&namespace(team), &quota(team, 1)]);
        plane.until_denied(&gpu_pod(team, "probe", 2), "exceeded quota");
        let holder = plane.create(&gpu_pod(team, "holder", 1)).ok();
        plane.until(&quota(team, 1), |quota| quota["status"]["usedGPUCount"] == 1);
        (holder, create_waiting(&plane, team, "first"))
    };
    let [(holder, first), (_, excepted), (_, on_trial), (_, unguarded)] =
        ["ordered", "excepted", "trial", "unguarded"].map(full);

    // A tenant may give the gate to any Pod, and the one that can never fit holds up no other of its workload.
    let gated = |name, gpus| {
        gpu_pod("excepted", name, gpus).with_spec(json!({"schedulingGates": [{"name": "admitd.dev/quota"}]}))
    };
    let workload = plane.create(&deployment("excepted", "web", 0)).ok();
    let [_, without_gpus] = plane.create_all([&owned_by(&gated("a-huge", 9), &workload), &gated("plain", 0)]);
    until_started(&plane, &without_gpus);
    let small = plane.create(&owned_by(&gated("b-small", 1), &workload)).ok();
    plane.patch(&quota("excepted", 3), quota("excepted", 3)).ok();
    until_started(&plane, &small);
    until_started(&plane, &excepted);
    let excepted = plane.create(&gated("last", 1)).ok();

    let urgent = create_waiting(&plane, "ordered", "urgent");
    plane
        .patch(
            &urgent,
            json!({"metadata": {"labels": {"admitd.dev/priority": "high"}}}),
        )
        .ok();
    plane.delete(&holder).ok();
    until_started(&plane, &urgent);
    assert_eq!(ungated(&plane, "ordered"), ["urgent"]);
    plane.delete(&quota("ordered", 1)).ok();
    until_started(&plane, &first);

    admitd.reconfigure(json!({
        "policies": {"gpu-quota": {"modes": [{"namespaces": ["trial"], "mode": "warn"}]}},
        "exceptions": [{"policy": "gpu-quota", "namespaces": ["excepted"], "reason": "launch"}],
    }));
    until_started(&plane, &excepted);
    until_started(&plane, &on_trial);
    assert_eq!(ungated(&plane, "unguarded"), ["holder"]);
    admitd.reconfigure(json!({"policies": {"gpu-quota": {"mode": "off"}}}));
    until_started(&plane, &unguarded);

    admitd.stop();
    plane.kubectl_line("delete validatingwebhookconfigurations,mutatingwebhookconfigurations admitd");
    let gates = json!([{"name": "admitd.dev/quota"}, {"name": "example.com/later"}]);
    let left = plane
        .create(&gpu_pod("team", "left", 1).with_spec(json!({"schedulingGates": gates})))
        .ok();
    assert_has(
        &admitd_on(&plane, &["cleanup"]).ok(),
        &["removed the scheduling gate admitd.dev/quota of Pod team/left"],
    );
    assert_eq!(plane.get(&left).unwrap()["spec"]["schedulingGates"], json!([gates[1]]));

    let by_hand = plane
        .create(&gpu_pod("team", "by-hand", 1).with_spec(json!({"schedulingGates": [gates[0]]})))
        .ok();
    let runbook = include_str!("../../../docs/operations/runbook.md");
    let mut blocks = runbook.split("```").filter_map(|block| block.strip_prefix("sh\n"));
    let command = blocks.find(|block| block.contains("schedulingGates")).unwrap();
    let tools = admitd_testkit::program("kubectl")
        .parent()
        .unwrap()
        .display()
        .to_string();
    let mut shell = std::process::Command::new("sh");
    shell
        .args(["-c", command])
        .env("KUBECONFIG", plane.kubeconfig("admin"))
        .env("NO_PROXY", "*")
        .env("PATH", format!("{tools}:/usr/bin:/bin"));
    admitd_testkit::run(&mut shell, "").ok();
    until_started(&plane, &by_hand);
}
