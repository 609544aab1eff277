//! `port-discovery`, behind the webhooks that guard the same Pods.

use admitd_testkit::objects::*;
use serde_json::{Value, json};

use super::Rig;

const LABEL: &str = "inference-server-config";
const PORTS: [&str; 2] = [
    "inference.networking.k8s.io/active-ports",
    "inference.networking.x-k8s.io/port-discovery",
];

fn fma(name: &str) -> String {
    format!("dual-pods.llm-d.ai/{name}")
}

fn bound(config: &str, port: &str) -> Value {
    let vllm = json!({"annotations": {"isc-name": config}}).to_string();
    let annotations = json!({fma("requester"): "r", fma("server-port"): port, fma("vllm-config"): vllm});
    json!({"metadata": {"labels": {fma("sleeping"): "false"}, "annotations": annotations}})
}

fn marks(pod: &Value) -> [&str; 3] {
    let labels = &pod["metadata"]["labels"];
    let annotations = &pod["metadata"]["annotations"];
    [&labels[LABEL], &annotations[PORTS[0]], &annotations[PORTS[1]]].map(|value| value.as_str().unwrap_or("-"))
}

fn as_controller(plane: &admitd_testkit::ControlPlane, patch: &Value) {
    let identity = "--as=system:serviceaccount:team:x-fma-controllers --as-group=system:masters";
    plane.kubectl_line(&format!(
        "patch pod -n team launcher --type=merge -p {patch} {identity}"
    ));
}

#[test]
fn a_launcher_is_marked_exactly_while_it_serves() {
    let mut rig = Rig::guarded("port-discovery");
    let qwen = bound("qwen", "8007");
    let none = ["-"; 3];
    let launcher = pod("team", "launcher")
        .with(qwen.labelled(&fma("sleeping"), "true"))
        .labelled(&fma("launcher-config-name"), "l")
        .labelled("app", "x");
    let bystander = rig.create(&pod("team", "bystander").with(qwen.clone())).ok();
    let mut created = Value::Null;
    rig.after(|| {
        created = rig
            .create(&launcher.with(json!({"metadata": {"finalizers": ["example.com/f"]}})))
            .ok()
    });
    assert_eq!(rig.get(&launcher).as_ref(), Some(&created));
    let change = |patch: &Value, expected: [&str; 3]| {
        as_controller(&rig, patch);
        rig.until(&launcher, |pod| marks(pod) == expected)
    };
    let unbound = json!({"metadata": {"annotations": {fma("requester"): null}}});
    let waiting = qwen.annotated(&fma("isc-routing-metadata"), r#"{"labels":{"absent":"x"}}"#);
    for stop in [
        qwen.labelled(&fma("sleeping"), "true"),
        unbound,
        qwen.annotated(&fma("vllm-config"), "{"),
        waiting,
    ] {
        change(&qwen, ["qwen", "8007", "8007"]);
        assert_eq!(change(&stop, none)["metadata"]["labels"]["app"], "x");
    }
    assert!(
        rig.until_event("team", "NotDiscoverable", "launcher")
            .contains("isc-name")
    );

    // What FMA declares is FMA's.
    let declared = json!({"annotations": {PORTS[0]: "1"}}).to_string();
    change(
        &qwen
            .annotated(&fma("isc-routing-metadata"), &declared)
            .annotated(PORTS[0], "1"),
        ["qwen", "1", "-"],
    );
    change(&qwen.labelled(&fma("sleeping"), "true"), ["-", "1", "-"]);
    change(
        &json!({"metadata": {"annotations": {fma("isc-routing-metadata"): null, PORTS[0]: null}}}),
        none,
    );
    change(&qwen, ["qwen", "8007", "8007"]);
    change(&bound("llama", "8009"), ["llama", "8009", "8009"]);

    let from = created["metadata"]["resourceVersion"].as_str().unwrap();
    let watch = format!("/api/v1/namespaces/team/pods?watch=1&timeoutSeconds=1&resourceVersion={from}");
    let history: Vec<Value> = rig
        .kubectl(&["get", "--raw", &watch], "")
        .ok()
        .lines()
        .map(crate::json)
        .collect();
    let is_mixed = |event: &Value| matches!(marks(&event["object"]), ["qwen", "8009", _] | ["llama", "8007", _]);
    assert!(history.len() > 20);
    assert!(!history.iter().any(is_mixed));

    rig.assert_restart_writes_nothing();
    rig.restart(|plane| {
        plane.delete(&launcher).ok();
        plane.create(&pod("team", "ordinary")).ok();
    });
    rig.until(&launcher, |pod| marks(pod) == none);
    assert_eq!(rig.get(&bystander), Some(bystander));
}
