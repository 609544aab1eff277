//! Neither a tenant, nor a busy replica, nor a dead connection stops growth elsewhere.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use admitd_testkit::objects::*;
use admitd_testkit::{Admitd, ControlPlane, Proxy, in_parallel, wait_until};
use serde_json::{Value, json};

use super::{entries, ledger};
use crate::{assert_has, guarded, launch};

const SERVICES: &str = "inferenceservices.inference.llmkube.dev";

/// A replica that the API server does not call, and that reaches it through a link of its own.
fn replica_behind_link(plane: &ControlPlane) -> (Admitd, Proxy) {
    let link = Proxy::start(([127, 0, 0, 1], 0).into(), &[plane.port]);
    let kubeconfig = plane.kubeconfig_via("admitd", link.address.port());
    (launch().kubeconfig(&kubeconfig).trusting_all_callers().start(), link)
}

/// The denial of a create of one GPU that is sent straight to `replica`, if there is one.
fn ask(replica: &Admitd, namespace: &str, name: &str) -> Option<String> {
    let service = service(namespace, name, 1).with(json!({"metadata": {"uid": "7"}}));
    let response = replica.review("/validate", &review(&service, None));
    response["status"]["message"].as_str().map(String::from)
}

fn overdue_entry(namespace: &str, name: &str) -> Value {
    json!({
        "write": {"resource": SERVICES, "object": {"namespace": namespace, "name": name}, "stamp": {"uid": "1"}},
        "charges": [{"kind": SERVICES, "name": name, "charge": {"gpus": 1, "vramBytes": 0}}],
        "deadline": "2020-01-01T00:00:00Z",
    })
}

fn store_ledger(plane: &ControlPlane, entries: Vec<Value>) {
    let text = json!({"format": 1, "watermark": {}, "entries": entries}).to_string();
    plane.create(&namespace("admitd-system")).ok();
    plane
        .create(&ledger().with(json!({"data": {"ledger.json": text}})))
        .ok();
}

#[test]
fn an_overdue_entry_whose_get_fails_counts_against_its_own_quota_only() {
    let plane = ControlPlane::start();
    store_ledger(
        &plane,
        vec![overdue_entry("team", "lost"), overdue_entry("team", "no name")],
    );
    // bob may do anything but get a service.
    let rules = json!([
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["list", "watch", "create", "update", "patch"]},
        {"apiGroups": ["", "coordination.k8s.io"], "resources": ["*"], "verbs": ["get"]},
        {"apiGroups": ["inference.llmkube.dev"], "resources": ["models", "gpuquotas"], "verbs": ["get"]},
    ]);
    let role = named("rbac.authorization.k8s.io/v1", "ClusterRole", "", "bob").with(json!({"rules": rules}));
    plane.create_all([&role, &quota("team", 1), &quota("default", 1)]);
    plane.kubectl_line("create clusterrolebinding bob --clusterrole=bob --user=bob");
    let admitd = launch()
        .kubeconfig(&plane.kubeconfig("bob"))
        .trusting_all_callers()
        .start();

    admitd.until_logged("cannot look up an overdue write");
    assert_eq!(ask(&admitd, "default", "chat"), None);
    assert_has(&ask(&admitd, "team", "chat").unwrap(), &["0 are used, 1 reserved"]);

    plane.kubectl_line("create clusterrolebinding admin --clusterrole=cluster-admin --user=bob");
    wait_until("the entry to expire", || ask(&admitd, "team", "chat").is_none());
}

#[test]
fn a_backlog_of_overdue_entries_drains_while_others_grow() {
    let plane = ControlPlane::start();
    let backlog = (0..2000).map(|index| overdue_entry(&format!("t{}", index % 10), &format!("s{index}")));
    store_ledger(&plane, backlog.collect());
    plane.create(&quota("team", 8)).ok();
    let (admitd, link) = replica_behind_link(&plane);
    link.set_delay(Duration::from_millis(20));
    assert_eq!(ask(&admitd, "team", "chat"), None);
    wait_until("the backlog to drain", || entries(&plane).len() == 1);
}

#[test]
fn a_namespace_that_repeats_a_failing_create_runs_out_of_its_own_share() {
    let (plane, _admitd) = guarded(json!({}));
    let longest_name = service("team", &"x".repeat(253), 1);
    plane.create_all([&quota("team", 1), &quota("default", 10)]);
    plane.until(&quota("default", 10), |quota| quota["status"].is_object());
    plane.create(&longest_name).ok();

    let replies = in_parallel(128, 64, |_| plane.create(&longest_name));
    let refused: Vec<_> = replies.iter().filter(|reply| reply.code != 409).collect();
    assert!(!refused.is_empty());
    for reply in refused {
        reply.denied("the namespace has too many writes in flight");
    }
    for index in 0..10 {
        plane.create(&service("default", &format!("s{index}"), 1)).ok();
    }
    assert!(plane.get(&ledger()).unwrap().to_string().len() < 64 << 10);
}

#[test]
fn a_far_replica_admits_while_a_near_one_is_busy() {
    let (plane, _near) = guarded(json!({}));
    plane.create_all([&quota("team", 100_000), &quota("default", 8)]);
    let (far, link) = replica_behind_link(&plane);
    link.set_delay(Duration::from_millis(50));

    let is_done = AtomicBool::new(false);
    let denials = std::thread::scope(|scope| {
        scope.spawn(|| {
            for index in (0..5000).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                plane.create(&service("team", &format!("s{index}"), 1)).ok();
            }
        });
        plane.until_there(&service("team", "s5", 1));
        let denials = ["a", "b", "c"].map(|name| ask(&far, "default", name));
        is_done.store(true, Ordering::Relaxed);
        denials
    });
    assert_eq!(denials, [None, None, None]);
    assert!(far.metric("admitd_ledger_swaps_total", &[("result", "conflict")]) > 0.0);
}

#[test]
fn growth_goes_on_when_all_open_connections_go_silent() {
    let plane = ControlPlane::start();
    plane.create_all([&namespace("admitd-system"), &quota("team", 100)]);
    let (admitd, link) = replica_behind_link(&plane);
    // Lookups of different Models fill the pool with connections.
    link.set_delay(Duration::from_millis(20));
    in_parallel(32, 32, |index| {
        let service = service("team", "idle", 0).with_spec(json!({"modelRef": format!("m{index}")}));
        admitd.review("/validate", &review(&service, None))
    });
    link.set_delay(Duration::ZERO);

    link.silence();
    assert_eq!(ask(&admitd, "team", "chat"), None);
}
