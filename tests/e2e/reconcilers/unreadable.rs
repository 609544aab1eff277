//! An object that cannot be decoded loses nothing that it may need, and holds up no other namespace.

use admitd_testkit::objects::*;
use serde_json::{Value, json};

use super::gateways::{gateway, policy};
use super::{Rig, wandb};

const AUTH: &str = "security.opendatahub.io/enable-auth";

/// Garbles `input` while admitd is down, so that it never knew what the object said.
#[track_caller]
fn assert_unchanged_by_garbling(rig: &mut Rig, input: &Value, spec: Value, derived: &[&Value]) {
    let mut before = Vec::new();
    rig.restart(|plane| {
        before = derived.iter().map(|object| plane.get(object).unwrap()).collect();
        plane.patch(input, json!({"spec": spec})).ok();
    });
    for object in before {
        assert_eq!(rig.get(&object), Some(object));
    }
}

fn scraped_runtime() -> Value {
    runtime("team", "vllm").with_spec(json!({
        "annotations": {"prometheus.io/port": "8080", "opendatahub.io/kserve-runtime": "vllm"},
        "supportedModelFormats": [{"name": "vLLM", "autoSelect": true}],
    }))
}

fn has_finalizer(service: &Value) -> bool {
    service["metadata"]["finalizers"] == json!(["odh.inferenceservice.finalizers"])
}

#[test]
fn monitoring_keeps_all_of_an_unreadable_service_until_it_is_deleted() {
    let mut rig = Rig::start("monitoring", json!({"serviceAccount": {"name": "puller"}}));
    let with_auth = |namespace, account| {
        isvc(namespace, "chat")
            .annotated(AUTH, "true")
            .with_spec(json!({"predictor": {"serviceAccountName": account}}))
    };
    let chat = with_auth("team", "a-b");
    let namesake = with_auth("team-a", "b");
    let binding = named(
        "rbac.authorization.k8s.io/v1",
        "ClusterRoleBinding",
        "",
        "team-a-b-auth-delegator",
    );
    let account = named("v1", "ServiceAccount", "team", "puller");
    let service = named("v1", "Service", "team", "chat-metrics");
    let monitor = named("monitoring.coreos.com/v1", "ServiceMonitor", "team", "chat-metrics");
    let dashboard = named("v1", "ConfigMap", "team", "chat-metrics-dashboard");
    rig.create_all([&namespace("team-a"), &scraped_runtime(), &chat, &namesake]);
    rig.until(&binding, |stored| stored["subjects"][1].is_object());
    rig.until(&dashboard, |stored| stored["data"]["supported"] == "true");
    rig.until(&chat, has_finalizer);
    rig.until(&namesake, has_finalizer);
    rig.until_there(&account);

    let derived = [&binding, &account, &service, &monitor, &dashboard];
    assert_unchanged_by_garbling(
        &mut rig,
        &chat,
        json!({"predictor": {"serviceAccountName": 7}}),
        &derived,
    );
    rig.until_event("team", "Unreadable", "chat");

    rig.delete(&namesake).ok();
    rig.until_gone(&namesake);
    let subjects = json!([{"kind": "ServiceAccount", "namespace": "team", "name": "a-b"}]);
    assert_eq!(rig.get(&binding).unwrap()["subjects"], subjects);

    rig.delete(&chat).ok();
    rig.until_gone(&chat);
    for object in derived {
        rig.until_gone(object);
    }
}

#[test]
fn monitoring_keeps_what_an_unreadable_runtime_gave() {
    let mut rig = Rig::start("monitoring", json!({}));
    let service = named("v1", "Service", "team", "chat-metrics");
    let dashboard = |service: &str| named("v1", "ConfigMap", "team", &format!("{service}-metrics-dashboard"));
    rig.create_all([&scraped_runtime(), &isvc("team", "chat")]);
    rig.until(&dashboard("chat"), |stored| stored["data"]["supported"] == "true");
    assert_unchanged_by_garbling(
        &mut rig,
        &scraped_runtime(),
        json!({"disabled": 7}),
        &[&service, &dashboard("chat")],
    );

    rig.create(&isvc("team", "new")).ok();
    rig.until_there(&dashboard("new"));
}

#[test]
fn monitoring_keeps_the_pod_monitor_of_an_unreadable_gateway() {
    let mut rig = Rig::start("monitoring", json!({}));
    let usual = gateway("openshift-ingress", "openshift-ai-inference", json!({}));
    let monitor = named(
        "monitoring.coreos.com/v1",
        "PodMonitor",
        "openshift-ingress",
        "openshift-ai-inference-metrics",
    );
    rig.create_all([&namespace("openshift-ingress"), &usual]);
    rig.until_there(&monitor);
    assert_unchanged_by_garbling(&mut rig, &usual, json!({"listeners": 7}), &[&monitor]);
}

#[test]
fn ray_tls_keeps_the_secret_of_an_unreadable_runtime() {
    let mut rig = Rig::start("ray-tls", json!({}));
    let multi_node = runtime("team", "ray").with_spec(json!({"workerSpec": {}}));
    let secret = named("v1", "Secret", "team", "ray-tls");
    rig.create(&multi_node).ok();
    rig.until_there(&secret);
    assert_unchanged_by_garbling(&mut rig, &multi_node, json!(7), &[&secret]);
    rig.delete(&multi_node).ok();
    rig.until_gone(&secret);
}

#[test]
fn keda_auth_keeps_unreadable_services_of_both_kinds_as_owners() {
    let mut rig = Rig::start("keda-auth", json!({}));
    let scaled_by = |metrics| json!({"predictor": {"autoScaling": {"metrics": metrics}}});
    let by_prometheus = scaled_by(json!([{"external": {"metric": {"backend": "prometheus"}}}]));
    let classic = isvc("team", "classic").with_spec(by_prometheus.clone());
    let llm = llm_isvc("team", "llm").with_spec(json!({"scaling": {"keda": {"triggers": [{"type": "prometheus"}]}}}));
    let account = named("v1", "ServiceAccount", "team", "inference-prometheus-auth");
    rig.restart(|plane| {
        plane.create_all([&classic, &llm]);
    });
    rig.until_there(&account);
    rig.restart(|plane| {
        plane.patch(&classic, json!({"spec": scaled_by(json!(7))})).ok();
        plane.patch(&llm, json!({"spec": {"scaling": 7}})).ok();
        plane
            .create(&isvc("team", "never-scaled").with_spec(scaled_by(json!(7))))
            .ok();
        plane.create(&isvc("team", "new").with_spec(by_prometheus)).ok();
    });
    let stored = rig.get(&account).unwrap();
    let owners = stored["metadata"]["ownerReferences"].as_array().unwrap();
    let mut names: Vec<_> = owners.iter().map(|owner| owner["name"].as_str().unwrap()).collect();
    names.sort();
    assert_eq!(names, ["classic", "llm", "new"]);
}

#[test]
fn wandb_ingress_keeps_the_paths_of_an_unreadable_app() {
    let mut rig = Rig::start("wandb-ingress", json!({}));
    let ingress = named("networking.k8s.io/v1", "Ingress", "team", "wb");
    let wb = rig.create(&wandb::install()).ok();
    let [api, _] = rig.create_all([&wandb::app("api", &wb), &wandb::app("frontend", &wb)]);
    rig.until(&ingress, |stored| {
        stored["spec"]["rules"][0]["http"]["paths"][7].is_object()
    });
    assert_unchanged_by_garbling(&mut rig, &api, json!({"metaTemplate": 7}), &[&ingress]);
    rig.delete(&api).ok();
    rig.until(&ingress, |stored| {
        stored["spec"]["rules"][0]["http"]["paths"][0]["path"] == "/"
    });
}

#[test]
fn gateway_auth_is_not_held_up_by_another_namespace() {
    let rig = Rig::start("gateway-auth", json!({}));
    let garbled = json!({"router": 7});
    let base = named(
        "serving.kserve.io/v1alpha2",
        "LLMInferenceServiceConfig",
        "default",
        "base",
    );
    // Their namespace sorts before the other, so they are looked at first.
    rig.create_all([
        &base.with_spec(garbled.clone()),
        &llm_isvc("default", "inheriting").with_spec(json!({"baseRefs": [{"name": "base"}]})),
        &llm_isvc("default", "garbled").with_spec(garbled),
    ]);
    rig.until_event("default", "Unreadable", "inheriting");
    rig.until_event("default", "Unreadable", "garbled");

    let refs = json!([{"name": "private"}, {"name": "shared"}]);
    let chat = llm_isvc("team", "chat").with_spec(json!({"router": {"gateway": {"refs": refs}}}));
    rig.create_all([
        &gateway("team", "private", json!({})),
        &gateway("team", "shared", json!({"from": "All"})),
        &chat,
    ]);
    rig.until_there(&policy("team", "private"));
    rig.until_there(&policy("team", "shared"));
    rig.delete(&chat).ok();
    rig.until_gone(&policy("team", "private"));
}

#[test]
fn gateway_auth_closes_routes_but_opens_none_beside_an_unreadable_service() {
    let mut rig = Rig::start("gateway-auth", json!({}));
    let public = |name: &str| llm_isvc("team", name).annotated(AUTH, "false");
    let route_name = |name: &str| format!("{name}-kserve-route");
    let opening = |name: &str| policy("team", &route_name(name));
    for name in ["garbled", "closing", "new"] {
        rig.create(&named("gateway.networking.k8s.io/v1", "HTTPRoute", "team", &route_name(name)).with_spec(json!({})))
            .ok();
    }
    for name in ["garbled", "closing"] {
        rig.create(&public(name)).ok();
        rig.until_there(&opening(name));
    }
    assert_unchanged_by_garbling(
        &mut rig,
        &public("garbled"),
        json!({"router": 7}),
        &[&opening("garbled")],
    );

    rig.create(&public("new")).ok();
    rig.patch(&public("closing"), json!({}).annotated(AUTH, "true")).ok();
    rig.until_gone(&opening("closing"));
    assert_eq!(rig.get(&opening("new")), None);
    rig.delete(&public("garbled")).ok();
    rig.until_there(&opening("new"));
}
