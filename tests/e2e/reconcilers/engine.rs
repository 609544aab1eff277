//! What the engine promises for every reconciler.

use admitd_testkit::objects::*;
use admitd_testkit::{ControlPlane, Pair, in_parallel, wait_until};
use serde_json::{Value, json};

use super::gateways::{gateway, policy};
use super::{Rig, keys};
use crate::launch;

fn input(namespace: &str, text: &str) -> Value {
    config_map(namespace, "openshift-service-ca.crt", json!({"service-ca.crt": text}))
}

fn bundle(namespace: &str) -> Value {
    named("v1", "ConfigMap", namespace, "odh-kserve-custom-ca-bundle")
}

#[test]
fn it_repairs_adopts_and_prunes_and_one_failure_holds_up_nothing() {
    let mut rig = Rig::start("ca-bundle", json!({}));
    let upstreams = |namespace| {
        bundle(namespace)
            .labelled("opendatahub.io/managed", "true")
            .with(json!({"data": {"stale": "x"}}))
    };
    rig.create_all([
        &namespace("a-stuck"),
        &upstreams("a-stuck").with(json!({"immutable": true})),
        &upstreams("team"),
    ]);
    rig.create_all([&input("a-stuck", "A"), &input("team", "B"), &input("default", "C")]);
    rig.until(&bundle("team"), |adopted| {
        keys(adopted) == ["cabundle.crt"] && adopted["metadata"]["labels"]["admitd.dev/reconciler"] == "ca-bundle"
    });
    assert!(
        rig.until_event("a-stuck", "WriteFailed", "odh-kserve-custom-ca-bundle")
            .contains("immutable")
    );
    rig.admitd
        .until_metric("admitd_reconcile_failing", &[], |failing| failing == 1.0);
    rig.delete(&bundle("a-stuck")).ok();
    rig.admitd
        .until_metric("admitd_reconcile_failing", &[], |failing| failing == 0.0);

    rig.patch(
        &bundle("team"),
        json!({"metadata": {"labels": {"theirs": "x"}}, "data": {"cabundle.crt": "tampered"}}),
    )
    .ok();
    let repaired = rig.until(&bundle("team"), |map| map["data"]["cabundle.crt"] == "B");
    assert_eq!(repaired["metadata"]["labels"]["theirs"], "x");

    rig.until_there(&bundle("default"));
    rig.settle_after(0.0);
    let writes = rig.writes().len();
    rig.after(|| {
        rig.patch(&input("team", "B"), json!({"metadata": {"labels": {"touched": "x"}}}))
            .ok();
    });
    assert_eq!(rig.writes()[writes..], [], "a quiet pass");

    rig.restart(|plane| {
        plane.delete(&input("default", "")).ok();
    });
    assert_eq!(rig.get(&bundle("default")), None);
    rig.assert_common_rules(&bundle("team"));
    assert!(
        rig.until_event("team", "NameTaken", "odh-kserve-custom-ca-bundle")
            .contains("left alone")
    );
}

#[test]
fn nothing_is_removed_while_an_input_cannot_be_listed() {
    let plane = ControlPlane::start();
    let account =
        named("v1", "ServiceAccount", "team", "bucket-sa").labelled("admitd.dev/reconciler", "connection-accounts");
    plane.create_all([&namespace("admitd-system"), &account]);
    let allow = |name: &str, resources: &str| {
        plane.kubectl_line(&format!("create clusterrole {name} --verb=* --resource={resources}"));
        plane.kubectl_line(&format!(
            "create clusterrolebinding {name} --clusterrole={name} --user=bob"
        ));
    };
    allow(
        "most",
        "leases,secrets,serviceaccounts,inferenceservices.serving.kserve.io",
    );
    let config = json!({"defaultMode": "off", "reconcilers": {"connection-accounts": {"enabled": true}}});
    let admitd = launch().config(config).kubeconfig(&plane.kubeconfig("bob")).start();
    admitd.until_logged("nothing is deleted while an input cannot be read");
    assert!(plane.get(&account).is_some());
    allow("rest", "llminferenceservices.serving.kserve.io");
    plane.until_gone(&account);
}

/// `user` is all that needs `derived`. `garbled` makes it unreadable, which must not count as gone.
fn assert_kept_while_unreadable(rig: &Rig, user: &Value, garbled: Value, derived: &Value) {
    rig.create(user).ok();
    let made = rig.until_there(derived);
    rig.patch(user, json!({"spec": garbled})).ok();
    rig.admitd
        .until_logged("nothing is deleted while an input cannot be read");
    assert_eq!(rig.get(derived), Some(made));
    rig.delete(user).ok();
    rig.until_gone(derived);
}

#[test]
fn an_unreadable_object_in_any_namespace_keeps_what_it_may_need() {
    let rig = Rig::start("gateway-auth", json!({}));
    rig.create(&gateway("default", "shared", json!({"from": "All"}))).ok();
    let refs = json!([{"name": "shared", "namespace": "default"}]);
    let user = llm_isvc("team", "chat").with_spec(json!({"router": {"gateway": {"refs": refs}}}));
    assert_kept_while_unreadable(
        &rig,
        &user,
        json!({"router": {"route": 7}}),
        &policy("default", "shared"),
    );
}

#[test]
fn an_unreadable_object_that_an_index_misses_keeps_what_it_may_need() {
    let rig = Rig::start("keda-auth", json!({}));
    let scaled_by = |metrics| json!({"predictor": {"autoScaling": {"metrics": metrics}}});
    let user = isvc("team", "chat").with_spec(scaled_by(json!([{"external": {"metric": {"backend": "prometheus"}}}])));
    let account = named("v1", "ServiceAccount", "team", "inference-prometheus-auth");
    assert_kept_while_unreadable(&rig, &user, scaled_by(json!(7)), &account);
}

#[test]
fn when_the_leader_is_killed_the_other_replica_takes_over() {
    let plane = ControlPlane::start();
    let mut pair = Pair::start(
        &plane,
        launch().config(json!({"reconcilers": {"ca-bundle": {"enabled": true}}})),
    );
    plane.create(&input("team", "A")).ok();
    plane.until_there(&bundle("team"));
    let leader = pair.leader();
    pair.replicas[leader].until_metric("admitd_reconcile_passes_total", &[], |passes| passes > 0.0);
    assert_eq!(
        pair.replicas[1 - leader].metric("admitd_reconcile_passes_total", &[]),
        0.0
    );
    pair.replicas[leader].kill();
    plane.patch(&input("team", ""), input("team", "B")).ok();
    plane.until(&bundle("team"), |map| map["data"]["cabundle.crt"] == "B");
}

#[test]
fn of_a_thousand_services_changing_one_reconciles_one_and_no_secret_is_listed_wholesale() {
    let mut rig = Rig::start("routes", json!({}));
    let exposed =
        |index: usize| isvc("team", &format!("s{index}")).labelled("networking.kserve.io/visibility", "exposed");
    rig.restart(|plane| {
        in_parallel(1000, 8, |index| plane.create(&exposed(index)).ok());
    });
    rig.settle_after(999.0);
    rig.after(|| {
        rig.patch(&exposed(7), json!({"spec": {"predictor": {"timeout": 5}}}))
            .ok();
    });
    assert_eq!(rig.passes(), 1001.0);

    let ids = ["ray-tls", "connection-accounts", "storage-config", "keda-auth"];
    rig.admitd
        .reconfigure(json!({"reconcilers": ids.iter().map(|id| (*id, json!({"enabled": true}))).collect::<Value>()}));
    wait_until("all to start", || {
        ids.iter()
            .all(|id| rig.admitd.metric("admitd_reconcile_synced", &[("reconciler", id)]) == 1.0)
    });
    let lists: Vec<_> = rig
        .audit_log()
        .into_iter()
        .filter(|event| event.resource == "secrets" && matches!(&*event.verb, "list" | "watch"))
        .collect();
    assert!(
        lists.len() > 4 && lists.iter().all(|list| list.uri.contains("Selector=")),
        "{lists:?}"
    );
}
