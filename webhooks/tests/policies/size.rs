//! The view keeps a bounded amount of each object, whatever a tenant writes into it.

use admitd_core::store::{Projection, Row, Source};
use admitd_webhooks::policy::builtin::discovery::cluster_import::Import;
use serde_json::{Value, json};

use crate::harness::{admit, engine, thing, view};

fn oversized() -> Vec<Value> {
    let long = "x".repeat(100_000);
    let many = vec![json!({"name": "c"}); 5000];
    vec![
        json!({"is": "service", "spec": {"modelRef": long}}),
        json!({"is": "model", "spec": {"hardware": {"gpu": {"vendor": long}}}}),
        json!({"is": "isvc", "spec": {"predictor": {"containers": many}}}),
        json!({"is": "isvc", "spec": {"predictor": {"model": {"runtime": &long[..5000]}}, "canary": [{}, {}, {}]}}),
        json!({"is": "llm", "spec": {"baseRefs": many}}),
        json!({"is": "llm-config", "spec": {"template": {"overhead": {format!("a/{long}"): 1}}}}),
        json!({"is": "runtime", "spec": {"supportedModelFormats": many}}),
        json!({"is": "service", "spec": {"args": vec![0; 50_000]}}),
    ]
}

#[test]
fn an_object_that_is_too_large_to_keep_is_denied_under_a_quota_and_is_unreadable_if_stored() {
    let engine = engine(json!({"defaultMode": "off", "policies": {"gpu-quota": {"mode": "enforce"}}}));
    let mut view = view(
        &engine,
        &[thing(
            json!({"is": "quota", "spec": {"namespaceRef": "team", "gpuCount": 8}}),
        )],
    );
    for object in oversized().into_iter().map(thing) {
        let (verdict, _) = admit(&engine, object.review(None, &Value::Null), &view);
        let fault = view
            .insert(object.group, object.kind, &object.json.to_string())
            .unwrap_err();
        assert!(fault.cause.contains("more than"), "{}: {fault}", object.kind);
        assert!(verdict.denial().unwrap().contains(&fault.cause), "{}", object.kind);
    }
}

#[test]
fn fields_that_are_not_kept_may_be_large() {
    let engine = engine(json!({}));
    let service = thing(json!({"is": "service", "spec": {"modelRef": "m", "args": ["x".repeat(1_000_000)]}}));
    assert_eq!(
        view(&engine, &[]).insert(service.group, service.kind, &service.json.to_string()),
        Ok(())
    );
}

fn row<T: Projection>(short: Value) -> Row {
    let (_, row) = Source::of::<T>().row(&thing(short).json.to_string()).unwrap();
    row
}

#[test]
fn what_other_policies_read_is_unreadable_if_too_large() {
    let engine = engine(json!({"defaultMode": "enforce"}));
    let long = "x".repeat(100_000);
    let many = vec![json!({"identifier": "cpu", "number": 8000}); 9000];
    for short in [
        json!({"is": "profile", "spec": {"identifiers": many}}),
        json!({"is": "profile", "spec": {"scheduling": {"node": {"tolerations": [{"key": long}]}}}}),
        json!({"is": "profile", "spec": {"scheduling": {"kueue": {"localQueueName": long}}}}),
        json!({"is": "pool", "spec": {"selector": {"matchLabels": {"app": long}}}}),
        json!({"is": "pool", "spec": {"targetPorts": many}}),
        json!({"is": "dsci", "spec": {"applicationsNamespace": long}}),
        json!({"is": "managed", "labels": {"clusterID": long}}),
        json!({"is": "secret", "stringData": {"URI": long}}),
        json!({"is": "secret", "stringData": {"AWS_S3_BUCKET": long}}),
        json!({"is": "secret", "annotations": {"opendatahub.io/connection-type-protocol": long}}),
    ] {
        let object = thing(short);
        let outcome = view(&engine, &[]).insert(object.group, object.kind, &object.json.to_string());
        let fault = outcome.expect_err(object.kind).to_string();
        assert!(fault.contains("more than"), "{}: {fault}", object.kind);
        assert!(!fault.contains("xxx"), "{}", object.kind);
    }
}

#[test]
fn a_large_but_realistic_object_is_readable() {
    let engine = engine(json!({"defaultMode": "enforce"}));
    let toleration = json!({"key": "nvidia.com/gpu", "operator": "Equal", "value": "present", "effect": "NoSchedule"});
    let signed_uri = format!("https://example.com/model?token={}", "x".repeat(8000));
    let objects = [
        json!({"is": "profile", "spec": {"scheduling": {"node": {"tolerations": vec![toleration; 50]}}}}),
        json!({"is": "secret", "stringData": {"URI": signed_uri, "ca.crt": "x".repeat(500_000)}}),
    ];
    view(&engine, &objects.map(thing));
}

#[test]
fn a_name_that_no_cluster_can_have_is_not_kept() {
    let spec = json!({"importAsManagedCluster": true, "displayName": "x".repeat(100_000)});
    let row = row::<Import>(json!({"is": "discovered", "spec": spec}));
    assert!(row.data::<Import>().unwrap().index_terms().is_empty());
}

#[test]
fn no_status_makes_a_service_unreadable_and_no_fault_is_long() {
    let mut view = view(&engine(json!({})), &[]);
    let pin = |index| (format!("serving.kserve.io/config-llm-{index}"), json!("x".repeat(253)));
    let annotations: serde_json::Map<_, _> = (0..1000).map(pin).collect();
    let pinned = thing(json!({"is": "llm", "spec": {}, "status": {"annotations": annotations}}));
    assert_eq!(view.insert(pinned.group, pinned.kind, &pinned.json.to_string()), Ok(()));

    let odd = thing(json!({"is": "llm", "spec": {"template": {"overhead": {"x".repeat(100_000): true}}}}));
    let fault = view.insert(odd.group, odd.kind, &odd.json.to_string()).unwrap_err();
    assert!(fault.path.starts_with("spec.template.overhead") && fault.path.len() < 2000);
}
