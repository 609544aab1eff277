//! `routes`.

use admitd_testkit::objects::*;
use serde_json::{Value, json};

use super::{Rig, assert_controlled_by};

const TIMEOUT: &str = "haproxy.router.openshift.io/timeout";

fn backend(name: &str, component: &str) -> Value {
    let ports = json!([{"name": "http", "port": 80, "targetPort": 8080}, {"name": "https", "port": 443}]);
    named("v1", "Service", "team", name)
        .labelled("serving.kserve.io/inferenceservice", "chat")
        .labelled("component", component)
        .with_spec(json!({"ports": ports}))
}

#[test]
fn a_route_follows_its_service_through_auth_canaries_and_a_transformer() {
    let mut rig = Rig::start("routes", json!({}));
    let route = named("route.openshift.io/v1", "Route", "team", "chat");
    let chat = isvc("team", "chat").labelled("networking.kserve.io/visibility", "exposed");
    rig.after(|| {
        rig.create(&chat).ok();
    });
    assert_eq!(rig.get(&route), None);
    rig.create(&backend("chat-predictor", "predictor")).ok();
    let first = rig.until_there(&route);
    let spec = json!({
        "to": {"kind": "Service", "name": "chat-predictor", "weight": 100}, "port": {"targetPort": "http"},
        "tls": {"termination": "edge", "insecureEdgeTerminationPolicy": "Redirect"}, "wildcardPolicy": "None",
    });
    assert_eq!(first["spec"], spec);
    assert_eq!(first["metadata"]["annotations"][TIMEOUT], "30s");
    assert_controlled_by(&first, &rig.get(&chat).unwrap());

    rig.patch(&route, json!({"spec": {"host": "chat.example.com"}})).ok();
    rig.patch(&chat, chat.annotated("security.opendatahub.io/enable-auth", "True"))
        .ok();
    let spec = spec.with(
        json!({"host": "chat.example.com", "port": {"targetPort": "https"}, "tls": {"termination": "reencrypt"}}),
    );
    rig.until(&route, |route| route["spec"] == spec);

    let until_split = |stable: u32, others: Value, port: Value| {
        let split =
            spec.with(json!({"to": {"weight": stable}, "alternateBackends": others, "port": {"targetPort": port}}));
        rig.until(&route, |route| route["spec"] == split);
    };
    let canaries = |a: u32, b: u32| json!({"spec": {"canary": [{"trafficPercent": a, "predictor": {"name": "a"}}, {"trafficPercent": b, "predictor": {"name": "b"}}]}});
    let share = |name: &str, weight: u32| json!({"kind": "Service", "name": format!("chat-{name}-predictor"), "weight": weight});
    rig.create_all([
        &backend("chat-a-predictor", "predictor"),
        &backend("chat-b-predictor", "predictor"),
    ]);
    rig.patch(&chat, canaries(10, 20)).ok();
    until_split(70, json!([share("a", 10), share("b", 20)]), json!(443));
    rig.delete(&backend("chat-a-predictor", "")).ok();
    until_split(80, json!([share("b", 20)]), json!(443));
    rig.patch(&chat, json!({"spec": {"canary": null}})).ok();
    until_split(100, Value::Null, json!("https"));
    rig.patch(&chat, canaries(90, 20)).ok();
    assert!(rig.until_event("team", "TrafficNotSplit", "chat").contains("over 100"));
    until_split(100, Value::Null, json!("https"));

    rig.create(&backend("chat-transformer", "transformer")).ok();
    rig.patch(
        &chat,
        json!({"spec": {"canary": null, "predictor": {"timeout": 45}, "transformer": {}}}),
    )
    .ok();
    rig.until(&route, |route| {
        route["spec"]["to"]["name"] == "chat-transformer" && route["metadata"]["annotations"][TIMEOUT] == "75s"
    });
    rig.patch(&chat, chat.annotated(TIMEOUT, "5m")).ok();
    rig.until(&route, |route| route["metadata"]["annotations"][TIMEOUT] == "5m");

    rig.patch(&chat, json!({"metadata": {"labels": null}})).ok();
    rig.until_gone(&route);
    rig.patch(&chat, chat.clone()).ok();
    rig.assert_common_rules(&route);
}
