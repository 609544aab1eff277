//! An API server that answers 429, with `Retry-After`.

use std::io::Write;
use std::path::Path;

use admitd_testkit::objects::*;
use admitd_testkit::tls::connect;
use admitd_testkit::{AuditEvent, ControlPlane, run, wait_until};
use jiff::SignedDuration;
use serde_json::json;

use crate::{BINARY, assert_has, launch};

const FLOW_CONTROL: &str = "flowcontrol.apiserver.k8s.io/v1";

/// Has the API server refuse the lists of `resource` by an account that may do anything.
/// Returns the account's token, and a function that ends the throttling.
fn throttle<'a>(plane: &'a ControlPlane, resource: &str) -> (String, impl FnOnce() + 'a) {
    plane.kubectl_line("create serviceaccount -n team throttled");
    plane.kubectl_line(
        "create clusterrolebinding throttled --clusterrole=cluster-admin --serviceaccount=team:throttled",
    );
    let token = plane.kubectl_line("create token -n team throttled").trim().to_owned();
    let no_seats =
        json!({"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}});
    let level = named(FLOW_CONTROL, "PriorityLevelConfiguration", "", "none");
    let rule = json!({
        "subjects": [{"kind": "ServiceAccount", "serviceAccount": {"namespace": "team", "name": "throttled"}}],
        "resourceRules": [{"apiGroups": ["*"], "resources": [resource], "verbs": ["list", "create"], "clusterScope": true}],
    });
    let schema = named(FLOW_CONTROL, "FlowSchema", "", "throttled")
        .with_spec(json!({"matchingPrecedence": 2, "priorityLevelConfiguration": {"name": "none"}, "rules": [rule]}));
    plane.create_all([
        &level.with_spec(json!({"type": "Limited", "limited": no_seats})),
        &schema,
    ]);
    let path = format!("/apis/admitd.dev/v1alpha1/{resource}");
    // Even a level without seats runs one request at a time. A create whose body never comes is that one.
    let mut unfinished = Vec::new();
    wait_until("the throttling", || {
        let mut stream = connect(plane.port, None, None);
        let headers = format!("host: a\r\nauthorization: Bearer {token}\r\ncontent-length: 9");
        write!(stream, "POST {path} HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
        unfinished.push(stream);
        (0..3).all(|_| plane.client(&token).read(&path).code == 429)
    });
    (token, move || {
        drop(unfinished);
        plane.delete(&schema).ok();
    })
}

/// The refused requests of admitd, which unlike the test's own have a query.
fn refusals(plane: &ControlPlane) -> Vec<AuditEvent> {
    let mut events = plane.audit_log();
    events.retain(|event| event.code == 429 && event.uri.contains('?'));
    events
}

/// `Retry-After` is never under a second.
#[track_caller]
fn assert_waited_after_each(refusals: &[AuditEvent]) {
    for pair in refusals.windows(2) {
        let waited = pair[1].received.duration_since(pair[0].received);
        assert!(waited >= SignedDuration::from_secs(1), "{refusals:#?}");
    }
}

#[test]
fn a_command_waits_and_goes_on() {
    let plane = ControlPlane::without_operators();
    plane.create(&past_usage("2026-11", "team", 1, 60)).ok();
    let (token, end_throttling) = throttle(&plane, "gpuusages");
    let mut command = plane.command(Path::new(BINARY));
    command.env("KUBECONFIG", plane.kubeconfig(&token));
    let report = std::thread::scope(|scope| {
        let usage = scope.spawn(|| run(command.args(["usage", "--month=2026-11"]), ""));
        wait_until("a second try", || refusals(&plane).len() >= 2 || usage.is_finished());
        end_throttling();
        usage.join().unwrap()
    });
    assert_has(&report.ok(), &["team"]);
    assert_waited_after_each(&refusals(&plane));
}

#[test]
fn the_server_waits_and_goes_on() {
    let plane = ControlPlane::without_operators();
    let (token, end_throttling) = throttle(&plane, "clustergpuquotas");
    plane.create(&namespace("admitd-system")).ok();
    let mut admitd = launch().kubeconfig(&plane.kubeconfig(&token)).spawn();
    wait_until("a third try", || refusals(&plane).len() >= 3);
    end_throttling();
    admitd.await_ready();
    assert_waited_after_each(&refusals(&plane));
}
