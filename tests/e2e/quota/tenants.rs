//! What tenants can see of the quotas over them.

use std::path::Path;

use admitd_testkit::objects::*;
use admitd_testkit::{ControlPlane, Controllers, in_parallel, path_of, run, wait_until};
use serde_json::json;

use crate::operations::chart::helm_offline;
use crate::{BINARY, admitd_on, assert_has, launch, yaml_documents};

#[test]
fn the_view_role_shows_limit_use_room_and_own_workloads_and_nothing_of_others() {
    let plane = ControlPlane::without_operators();
    let rendered = yaml_documents(&helm_offline(&json!({"multitenancy": {"enabled": true}})).ok());
    let role = rendered
        .iter()
        .find(|object| object["metadata"]["name"] == "admitd-view");
    plane.create(role.unwrap()).ok();
    plane.kubectl_line("create rolebinding -n team alice --clusterrole=view --user=alice");
    let _server = launch().config(with_two_models()).start_behind(&plane);
    let _controllers = Controllers::start(&plane);
    let own = json!({"parent": "unit", "namespaces": ["team"], "limits": {"gpus": 8}, "contact": "#gpus"});
    plane.create_all([
        &namespace("rival"),
        &cluster_quota(
            "unit",
            json!({"namespaces": ["rival"], "limits": {"gpus": 10, "models": {"h100": 9}}}),
        ),
        &cluster_quota("ours", own),
        &quota("team", 7),
        &deployment("team", "web", 2),
        &deployment("rival", "secret-plan", 5),
    ]);

    let alice = plane.client("alice");
    wait_until("the view role", || {
        alice.read(&path_of(&applied_quota("team", "unit"))).is_ok()
    });
    alice.until(&applied_quota("team", "unit"), |applied| {
        applied["status"]["used"]["gpus"] == 7
    });
    alice.until(&applied_quota("team", "ours"), |applied| {
        applied["status"]["available"]["gpus"] == 3
    });
    alice.until(&applied_quota("team", "team.quota"), |applied| {
        applied["status"]["used"]["gpus"] == 2
    });
    let as_alice = format!("--kubeconfig={}", plane.kubeconfig("alice").display());
    let table = plane.kubectl_line(&format!("get agq -n team {as_alice}"));
    let rows: Vec<Vec<&str>> = table.lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(rows[0][..5], ["NAME", "LIMIT", "USED", "HERE", "AVAILABLE"]);
    assert_eq!(rows[1][..7], ["ours", "8", "2", "2", "3", r#"{"h100":2}"#, "web"]);
    assert_eq!(rows[3][..5], ["unit", "10", "7", "2", "3"]);
    let shown = admitd_on(&plane, &["quota", "-n", "team", &as_alice]).ok();
    assert_has(
        &shown,
        &[
            "unit        gpus     2     7     10     [##############......]  3",
            "deployments.apps/web  2     160Gi   h100, l4",
            "Contact: #gpus",
        ],
    );
    let everything = plane.kubectl_line(&format!("get agq -n team -o yaml {as_alice}")) + &shown;
    assert!(
        !everything.contains("secret-plan") && !everything.contains("rival"),
        "{everything}"
    );
    for (arguments, cause) in [(&["quota", "-n", "rival"][..], "forbidden"), (&["quota"], "pass -n")] {
        let refused = run(plane.command(Path::new(BINARY)).args(arguments).arg(&as_alice), "");
        assert_has(&refused.stderr, &[cause]);
    }
    assert_eq!(alice.delete(&applied_quota("team", "ours")).code, 403);

    // They are kept as they should be, and go with their quota.
    plane
        .patch(
            &applied_quota("team", "ours"),
            json!({"status": {"limits": {"gpus": 99, "memory": "1Gi"}}}),
        )
        .ok();
    plane.until(&applied_quota("team", "ours"), |applied| {
        applied["status"]["limits"] == json!({"gpus": 8})
    });
    plane.delete(&cluster_quota("ours", json!({}))).ok();
    plane.until_gone(&applied_quota("team", "ours"));
    plane.until_gone(&applied_quota("team", "unit"));
}

#[test]
fn the_namespace_that_changed_is_written_before_the_others() {
    const NAMESPACES: usize = 150;
    let plane = ControlPlane::without_operators();
    in_parallel(NAMESPACES, 8, |index| {
        plane.create(&namespace(&format!("n{index:03}"))).ok()
    });
    plane.create(&cluster_quota("all", json!({"namespaces": ["n*"]}))).ok();
    let _server = launch().start_behind(&plane);
    let last = format!("n{:03}", NAMESPACES - 1);
    plane.until_there(&applied_quota("n000", "all"));
    plane.create(&deployment(&last, "web", 2)).ok();
    plane.until(&applied_quota(&last, "all"), |applied| {
        applied["status"]["usedHere"]["gpus"] == 2
    });
    let written: Vec<String> = plane.writes().into_iter().map(|event| event.uri).collect();
    let position = written
        .iter()
        .position(|uri| uri.contains(&last))
        .unwrap_or(written.len());
    assert!(
        !written[..position]
            .iter()
            .any(|uri| uri.contains(&format!("n{:03}", NAMESPACES - 2)))
    );
}

#[test]
fn a_reader_needs_no_right_to_a_kind_that_is_not_installed() {
    let plane = ControlPlane::bare();
    let built_in = "namespaces,configmaps,pods,replicationcontrollers,deployments,replicasets,statefulsets,jobs,\
                    resourceclaims,resourceclaimtemplates,deviceclasses,limitranges,nodes";
    plane.kubectl_line(&format!(
        "create clusterrole reader --verb=get,list --resource={built_in}"
    ));
    plane.kubectl_line("create clusterrolebinding reader --clusterrole=reader --user=alice");
    let as_alice = format!("--kubeconfig={}", plane.kubeconfig("alice").display());
    wait_until("the role", || plane.client("alice").read("/api/v1/namespaces").is_ok());
    assert_has(
        &admitd_on(&plane, &["quota", &as_alice]).ok(),
        &["There are no GPUQuotas"],
    );
}
