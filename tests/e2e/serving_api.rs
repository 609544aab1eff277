//! The model-serving API, with real ServiceAccount tokens and real RBAC.

use admitd_testkit::objects::*;
use admitd_testkit::{Api, ControlPlane, agent, free_port, wait_until};
use serde_json::{Value, json};

use crate::reconcilers::gateways::gateway;
use crate::{guarded, yaml_documents};

const IN_TEAM: &str = "/api/v1/gateways?namespace=team";

#[test]
fn a_user_sees_the_gateways_that_admit_a_namespace_where_they_may_serve() {
    let (plane, admitd) = guarded(json!({}));
    let address = format!("127.0.0.1:{}", free_port());
    let url = format!("https://{address}");
    let anonymous = Api::new(&url, "");
    assert_eq!(anonymous.read("/healthz").code, 0);
    admitd.reconfigure(json!({"servingApi": {"enabled": true, "listen": address, "gatewayLabelSelector": "!hidden"}}));
    wait_until("it to listen", || {
        anonymous.read("/readyz").body == json!({"status": "ok"})
    });

    let member = log_in(&plane, &url, "member");
    let stranger = log_in(&plane, &url, "stranger");
    kubectl(
        &plane,
        "create role -n team serve --verb=create --resource=llminferenceservices",
    );
    kubectl(
        &plane,
        "create rolebinding -n team serve --role=serve --serviceaccount=team:member",
    );
    create_gateways(&plane);

    let expected = [
        listener("default", "all", "Ready").with(json!({"displayName": "All"})),
        listener("default", "selecting", "NotReady"),
        listener("team", "own", "Unknown"),
    ];
    assert_eq!(member.read(IN_TEAM).ok(), json!({"gateways": expected}));
    let none = json!({"gateways": []});
    assert_eq!(stranger.read(IN_TEAM).ok(), none);
    assert_eq!(member.read("/api/v1/gateways?namespace=default").ok(), none);

    assert_errors(&url, &member);
    assert_samples_are_valid(&plane, &url);

    admitd.reconfigure(json!({}));
    wait_until("it to stop listening", || anonymous.read("/healthz").code == 0);
}

fn kubectl(plane: &ControlPlane, command: &str) -> String {
    let arguments: Vec<_> = command.split(' ').collect();
    plane.kubectl(&arguments, "").ok()
}

/// A client with the token of a new ServiceAccount.
fn log_in(plane: &ControlPlane, url: &str, name: &str) -> Api {
    plane.create(&named("v1", "ServiceAccount", "team", name)).ok();
    let token = kubectl(plane, &format!("create token -n team {name}"));
    Api::new(url, token.trim())
}

fn create_gateways(plane: &ControlPlane) {
    plane.patch(&namespace("team"), json!({}).labelled("org", "ml")).ok();
    let selecting = |org| json!({"from": "Selector", "selector": {"matchLabels": {"org": org}}});
    let [all, _, chosen, ..] = plane.create_all([
        &gateway("default", "all", json!({"from": "All"})).annotated("openshift.io/display-name", "All"),
        &gateway("default", "hidden", json!({"from": "All"})).labelled("hidden", "x"),
        &gateway("default", "selecting", selecting("ml")),
        &gateway("default", "selecting-others", selecting("web")),
        &gateway("default", "same", json!({})),
        &gateway("team", "own", json!({})),
    ]);
    set_programmed(plane, &all, "True");
    set_programmed(plane, &chosen, "False");
}

fn set_programmed(plane: &ControlPlane, gateway: &Value, programmed: &str) {
    let conditions = [condition("Accepted", "True"), condition("Programmed", programmed)];
    let patch = json!({"status": {"conditions": conditions}});
    plane.patch_at(gateway, "status", patch).ok();
}

fn condition(name: &str, status: &str) -> Value {
    json!({"type": name, "status": status, "reason": "R", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"})
}

fn listener(namespace: &str, gateway: &str, status: &str) -> Value {
    json!({"namespace": namespace, "name": gateway, "listener": "http", "status": status})
}

fn assert_errors(url: &str, member: &Api) {
    let anonymous = Api::new(url, "");
    for (code, reply) in [
        (401, anonymous.read(IN_TEAM)),
        (401, Api::new(url, "forged").read(IN_TEAM)),
        (400, member.read("/api/v1/gateways?namespace=../x")),
        (405, member.call("POST", IN_TEAM, "application/json", &Value::Null)),
        (405, member.call("POST", "/nonesuch", "application/json", &Value::Null)),
        (404, anonymous.read("/nonesuch")),
        (400, anonymous.read("/api/v1/samples/llm-d")),
        (404, anonymous.read("/api/v1/samples/llm-d?type=nonesuch")),
    ] {
        assert_eq!(reply.code, code, "{}", reply.body);
        assert!(reply.body["error"].is_string());
    }
}

fn assert_samples_are_valid(plane: &ControlPlane, url: &str) {
    assert_sample_is_valid(plane, url, "type=router", "router");
    assert_sample_is_valid(plane, url, "type=router&topology=single-pd", "router-pd");
    for name in [
        "workload-single-node",
        "workload-single-node-pd",
        "workload-multi-node-data-parallel",
        "workload-multi-node-data-parallel-pd",
    ] {
        assert_sample_is_valid(plane, url, &format!("type={name}"), name);
    }
}

fn assert_sample_is_valid(plane: &ControlPlane, url: &str, query: &str, name: &str) {
    let request = agent().get(format!("{url}/api/v1/samples/llm-d?{query}"));
    let mut reply = request.call().unwrap();
    assert_eq!(reply.headers()["content-type"], "application/yaml");
    assert_eq!(reply.headers()["cache-control"], "no-store");
    let text = reply.body_mut().read_to_string().unwrap();
    assert_eq!(yaml_documents(&text)[0]["metadata"]["name"], name);
    let create = ["create", "-n", "team", "--validate=strict", "-f", "-"];
    plane.kubectl(&create, text).ok();
}
