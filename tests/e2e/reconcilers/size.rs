//! Reconcilers keep a bounded amount of each object, whatever a tenant writes into it.

use admitd_testkit::objects::*;
use serde_json::{Value, json};

use super::{Rig, keys};

fn padded(object: Value) -> Value {
    object.annotated("example.com/notes", &"x".repeat(250_000))
}

#[test]
fn a_large_service_is_reconciled_or_reported_and_its_neighbours_go_on() {
    let rig = Rig::start("monitoring", json!({}));
    let dashboard = |service: &str| named("v1", "ConfigMap", "team", &format!("{service}-metrics-dashboard"));
    let annotated = padded(isvc("team", "annotated"));
    let oversized =
        isvc("team", "oversized").with_spec(json!({"predictor": {"serviceAccountName": "x".repeat(100_000)}}));
    rig.create_all([&annotated, &oversized, &isvc("team", "plain")]);
    rig.until_there(&dashboard("annotated"));
    rig.until_there(&dashboard("plain"));
    rig.until_event("team", "Unreadable", "oversized");

    // A large output is still found and deleted.
    rig.patch(&dashboard("annotated"), padded(json!({}))).ok();
    rig.delete(&annotated).ok();
    rig.until_gone(&dashboard("annotated"));
    rig.delete(&oversized).ok();
    rig.until_gone(&oversized);
}

#[test]
fn a_launcher_with_a_large_config_is_marked() {
    let rig = Rig::start("port-discovery", json!({}));
    let config = json!({"options": "x".repeat(200_000), "annotations": {"isc-name": "qwen"}});
    let launcher = pod("team", "launcher")
        .labelled("dual-pods.llm-d.ai/launcher-config-name", "l")
        .labelled("dual-pods.llm-d.ai/sleeping", "false")
        .annotated("dual-pods.llm-d.ai/requester", "r")
        .annotated("dual-pods.llm-d.ai/server-port", "8007")
        .annotated("dual-pods.llm-d.ai/vllm-config", &config.to_string());
    rig.create(&launcher).ok();
    rig.until(&launcher, |pod| {
        pod["metadata"]["labels"]["inference-server-config"] == "qwen"
    });
}

#[test]
fn connections_that_are_too_large_together_hold_up_only_their_namespace() {
    let mut rig = Rig::start("storage-config", json!({}));
    let connection = |namespace: &str, name: &str, text: &str| {
        named("v1", "Secret", namespace, name)
            .labelled("opendatahub.io/managed", "true")
            .labelled("opendatahub.io/dashboard", "true")
            .with(json!({"stringData": {"notes": text}}))
    };
    let storage_config = |namespace| named("v1", "Secret", namespace, "storage-config");
    let large = |number: u32| connection("team", &format!("large-{number}"), &"x".repeat(1_000_000));
    rig.restart(|plane| {
        for number in 0..7 {
            plane.create(&large(number)).ok();
        }
        plane.create(&connection("default", "small", "x")).ok();
    });
    rig.admitd.until_logged("take over 8 MiB");
    rig.until_there(&storage_config("default"));
    assert_eq!(rig.get(&storage_config("team")), None);

    rig.delete(&large(0)).ok();
    rig.until(&storage_config("team"), |stored| keys(stored).len() == 6);
}
