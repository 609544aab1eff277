//! `monitoring`.

use admitd_testkit::Prometheus;
use admitd_testkit::objects::*;
use serde_json::{Value, json};

use super::{Rig, assert_controlled_by};
use crate::{admitd_on, assert_has, json};

const RBAC: &str = "rbac.authorization.k8s.io/v1";
const AUTH: &str = "security.opendatahub.io/enable-auth";

fn dashboard(service: &str) -> Value {
    named("v1", "ConfigMap", "team", &format!("{service}-metrics-dashboard"))
}

#[test]
fn a_runtime_with_a_port_gives_a_service_a_monitor_and_a_dashboard() {
    let mut rig = Rig::start("monitoring", json!({}));
    let annotations =
        json!({"prometheus.io/port": "8080", "prometheus.io/path": " stats ", "opendatahub.io/kserve-runtime": "vllm"});
    let vllm = runtime("team", "vllm-0.9").with_spec(json!({"annotations": annotations, "multiModel": false, "supportedModelFormats": [{"name": "vLLM", "autoSelect": true}]}));
    let [_, chat] = rig.create_all([&vllm, &isvc("team", "chat")]);
    let service = named("v1", "Service", "team", "chat-metrics");
    let monitor = named("monitoring.coreos.com/v1", "ServiceMonitor", "team", "chat-metrics");
    let made = [
        rig.until_there(&service),
        rig.until_there(&monitor),
        rig.until(&dashboard("chat"), |map| map["data"]["supported"] == "true"),
    ];
    for object in made.iter() {
        assert_controlled_by(object, &chat);
    }
    assert_eq!(
        made[0]["spec"]["ports"],
        json!([{"name": "vllm-0-9-metrics", "protocol": "TCP", "port": 8080, "targetPort": 8080}])
    );
    let endpoints = json!([{"port": "vllm-0-9-metrics", "scheme": "http", "path": "/stats"}]);
    assert_eq!(
        made[1]["spec"],
        json!({"selector": {"matchLabels": {"name": "chat-metrics"}}, "endpoints": endpoints})
    );
    rig.assert_restart_writes_nothing();

    rig.patch(&vllm, json!({"spec": {"annotations": {"prometheus.io/port": null}}}))
        .ok();
    rig.until_gone(&service);
    rig.until_gone(&monitor);

    let mut queries = Vec::new();
    for family in ["ovms", "tgis", "vllm", "mlserver", "autogluon", "nim"] {
        let runtime = match family {
            "nim" => runtime("team", family).annotated("runtimes.opendatahub.io/nvidia-nim", "true"),
            _ => runtime("team", family).with_spec(json!({"annotations": {"opendatahub.io/kserve-runtime": family}})),
        };
        let name = format!("{family}.v1");
        rig.create_all([
            &runtime,
            &isvc("team", &name).with_spec(json!({"predictor": {"model": {"runtime": family}}})),
        ]);
        let stored = rig.until(&dashboard(&name), |map| map["data"]["supported"] == "true");
        let graphs = json(stored["data"]["metrics"].as_str().unwrap());
        let graphs = graphs["config"].as_array().unwrap();
        let types = graphs
            .iter()
            .map(|graph| graph["type"].as_str().unwrap())
            .collect::<Vec<_>>()
            .join(" ");
        let more = if family == "nim" {
            " KV_CACHE CURRENT_REQUESTS TOKENS_COUNT TIME_TO_FIRST_TOKEN TIME_PER_OUTPUT_TOKEN REQUEST_OUTCOMES"
        } else {
            ""
        };
        assert_eq!(
            types,
            format!("REQUEST_COUNT MEAN_LATENCY CPU_USAGE MEMORY_USAGE{more}")
        );
        queries.extend(
            graphs
                .iter()
                .flat_map(|graph| graph["queries"].as_array().unwrap().clone()),
        );
    }
    assert!(
        queries
            .iter()
            .all(|query| query["query"].as_str().unwrap().contains(r#"namespace="team""#))
    );
    let prometheus = Prometheus::start(&json!({}));
    for query in &queries {
        prometheus.query(query["query"].as_str().unwrap());
    }

    rig.create(&isvc("team", "custom").with_spec(json!({"predictor": {"model": null}})))
        .ok();
    assert_eq!(
        rig.until_there(&dashboard("custom"))["data"],
        json!({"supported": "false"})
    );
    rig.assert_common_rules(&dashboard("custom"));
}

#[test]
fn shared_objects_go_with_their_last_user() {
    let mut rig = Rig::start(
        "monitoring",
        json!({"monitoringNamespace": "watchers", "serviceAccount": {"name": "puller", "imagePullSecrets": ["key"]}}),
    );
    let binding = named(RBAC, "ClusterRoleBinding", "", "team-a-b-auth-delegator");
    let with_auth = |namespace, name, account| {
        isvc(namespace, name)
            .annotated(AUTH, "true")
            .with_spec(json!({"predictor": {"serviceAccountName": account}}))
    };
    let one = with_auth("team", "one", "a-b");
    let two = with_auth("team", "two", "a-b");
    let namesake = with_auth("team-a", "three", "b");
    rig.create_all([
        &namespace("team-a"),
        &namespace("watchers"),
        &namespace("openshift-monitoring"),
    ]);
    rig.create_all([
        &one.with(json!({"metadata": {"finalizers": ["example.com/f"]}})),
        &two,
        &namesake,
    ]);
    let subject = |namespace, name| json!({"kind": "ServiceAccount", "namespace": namespace, "name": name});
    let stored = rig.until(&binding, |binding| {
        binding["subjects"] == json!([subject("team", "a-b"), subject("team-a", "b")])
    });
    assert_eq!(stored["roleRef"]["name"], "system:auth-delegator");
    let is_held = |service: &Value| {
        service["metadata"]["finalizers"]
            .to_string()
            .contains("odh.inferenceservice.finalizers")
    };
    for service in [&one, &two, &namesake] {
        rig.until(service, is_held);
    }
    let account = named("v1", "ServiceAccount", "team-a", "puller");
    rig.until(&account, |account| {
        account["imagePullSecrets"] == json!([{"name": "key"}])
    });
    rig.assert_restart_writes_nothing();
    let access = rig
        .read("/apis/rbac.authorization.k8s.io/v1/rolebindings?fieldSelector=metadata.name=prometheus-ns-access")
        .ok();
    let access: Vec<_> = access["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|b| json!([b["metadata"]["namespace"], b["subjects"]]))
        .collect();
    assert_eq!(
        access,
        ["openshift-monitoring", "watchers"]
            .map(|namespace| json!([namespace, [subject("watchers", "prometheus-custom")]]))
    );

    rig.delete(&namesake).ok();
    rig.until_gone(&namesake);
    assert_eq!(rig.get(&binding).unwrap()["subjects"], json!([subject("team", "a-b")]));
    assert_eq!(rig.get(&account), None);
    rig.delete(&one).ok();
    rig.until(&one, |service| {
        service["metadata"]["finalizers"] == json!(["example.com/f"])
    });
    rig.patch(&two, two.annotated(AUTH, "false")).ok();
    rig.until(&two, |service| !is_held(service));
    assert_eq!(rig.get(&binding), None);

    // What an uninstall leaves.
    rig.patch(&two, two.clone()).ok();
    rig.until(&two, is_held);
    rig.until_there(&binding);
    assert_has(
        &admitd_on(&rig, &["cleanup", "--namespace=admitd-system"]).stderr,
        &["still running"],
    );
    rig.admitd.stop();
    let planned = admitd_on(&rig, &["cleanup", "--dry-run", "--namespace=admitd-system"]).ok();
    assert!(is_held(&rig.get(&two).unwrap()));
    let done = admitd_on(&rig, &["cleanup", "--namespace=admitd-system"]).ok();
    assert_eq!(planned.replace("would remove", "removed"), done);
    assert_has(
        &done,
        &[
            "of InferenceService team/two",
            "removed Lease",
            "removed Secret admitd-system/admitd-tls",
            "left ClusterRoleBinding team-a-b-auth-delegator",
        ],
    );
    assert!(!is_held(&rig.get(&two).unwrap()));
    assert!(rig.get(&binding).is_some());
    assert_eq!(rig.list(&named("v1", "Secret", "admitd-system", "")), [Value::Null; 0]);
    let again = admitd_on(&rig, &["cleanup", "--namespace=admitd-system"]).ok();
    assert_has(&again, &["found no Lease, ledger or TLS Secret in admitd-system"]);
}
