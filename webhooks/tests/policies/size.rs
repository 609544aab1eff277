//! The view keeps a bounded amount of each object, whatever a tenant writes into it.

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
