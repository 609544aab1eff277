//! `gateway-auth`, and the Gateways' PodMonitors.

use admitd_testkit::crds;
use admitd_testkit::objects::*;
use serde_json::{Value, json};

use super::{Rig, assert_controlled_by};

const AUTH: &str = "security.opendatahub.io/enable-auth";

pub fn gateway(namespace: &str, name: &str, allowed: Value) -> Value {
    let listener = json!({"name": "http", "port": 80, "protocol": "HTTP", "allowedRoutes": {"namespaces": allowed}});
    named("gateway.networking.k8s.io/v1", "Gateway", namespace, name)
        .with_spec(json!({"gatewayClassName": "c", "listeners": [listener]}))
}

pub fn policy(namespace: &str, target: &str) -> Value {
    named("kuadrant.io/v1", "AuthPolicy", namespace, &format!("{target}-authn"))
}

fn filter(namespace: &str, target: &str) -> Value {
    named(
        "networking.istio.io/v1alpha3",
        "EnvoyFilter",
        namespace,
        &format!("{target}-authn-ssl"),
    )
}

#[test]
fn a_gateway_is_guarded_while_it_serves_models() {
    let mut rig = Rig::start("gateway-auth", json!({}));
    let shared = gateway(
        "default",
        "shared",
        json!({"from": "Selector", "selector": {"matchLabels": {"org": "ml"}}}),
    );
    let base = named(
        "serving.kserve.io/v1alpha2",
        "LLMInferenceServiceConfig",
        "team",
        "base",
    )
    .with_spec(json!({"router": {"gateway": {"refs": [{"name": "shared", "namespace": "default"}]}}}));
    rig.create_all([
        &namespace("openshift-ingress"),
        &shared,
        &base,
        &llm_isvc("team", "chat").with_spec(json!({"baseRefs": [{"name": "base"}]})),
    ]);
    let usual = rig
        .create(&gateway("openshift-ingress", "openshift-ai-inference", json!({})))
        .ok();
    let guard = rig.until_there(&policy("openshift-ingress", "openshift-ai-inference"));
    let tls = rig.until_there(&filter("openshift-ingress", "openshift-ai-inference"));
    assert_controlled_by(&guard, &usual);
    assert_controlled_by(&tls, &usual);
    assert_eq!(
        guard["spec"]["rules"]["authentication"]["kubernetes-user"]["kubernetesTokenReview"]["audiences"],
        json!(["https://kubernetes.default.svc"])
    );
    assert_eq!(
        tls["spec"]["configPatches"][0]["match"]["cluster"]["service"],
        "authorino-authorino-authorization.kuadrant-system.svc.cluster.local"
    );
    rig.assert_restart_writes_nothing();
    let guard = policy("default", "shared");
    let tls = filter("default", "shared");
    assert_eq!(rig.get(&guard), None);
    assert_eq!(rig.get(&tls), None);

    rig.patch(&namespace("team"), json!({}).labelled("org", "ml")).ok();
    rig.until_there(&guard);
    rig.patch(&shared, json!({}).labelled("opendatahub.io/managed", "False"))
        .ok();
    rig.until_gone(&guard);
    rig.until_gone(&tls);
    rig.patch(
        &shared,
        json!({}).annotated("security.opendatahub.io/authorino-tls-bootstrap", "true"),
    )
    .ok();
    rig.until_there(&tls);
    assert_eq!(rig.get(&guard), None);

    rig.install_crd(&crds::crd("operator.authorino.kuadrant.io/v1beta1", "Authorino", false));
    rig.create_all([
        &namespace("kuadrant-system"),
        &named(
            "operator.authorino.kuadrant.io/v1beta1",
            "Authorino",
            "kuadrant-system",
            "plain",
        ),
    ]);
    rig.until_gone(&tls);

    // A user takes the policy over.
    rig.patch(&shared, json!({"metadata": {"labels": null}})).ok();
    rig.until_there(&guard);
    let freed = rig
        .patch(&guard, json!({}).annotated("opendatahub.io/managed", "false"))
        .ok();
    rig.restart(|plane| {
        plane.delete(&shared).ok();
    });
    assert_eq!(rig.get(&guard), Some(freed));
    rig.assert_common_rules(&policy("openshift-ingress", "openshift-ai-inference"));
}

#[test]
fn a_route_is_open_only_while_all_its_services_say_so() {
    let rig = Rig::start("gateway-auth", json!({}));
    let public = |name| {
        let spec = json!({"router": {"route": {"http": {"refs": [{"name": "shared"}]}}}});
        llm_isvc("team", name)
            .with_spec(spec)
            .annotated(AUTH, "FALSE")
            .labelled("serving.kserve.io/routing-group", "g")
    };
    let route = |name| named("gateway.networking.k8s.io/v1", "HTTPRoute", "team", name).with_spec(json!({}));
    let [_, a, ..] = rig.create_all([
        &public("b"),
        &public("a"),
        &route("shared"),
        &llm_isvc("team", "own").annotated(AUTH, "false"),
        &route("own-kserve-route"),
    ]);
    let open = rig.until_there(&policy("team", "shared"));
    assert_controlled_by(&open, &a);
    assert_eq!(open["spec"]["targetRef"]["kind"], "HTTPRoute");
    assert_eq!(
        open["spec"]["rules"]["authentication"]["public"]["anonymous"],
        json!({})
    );
    rig.until_there(&policy("team", "own-kserve-route"));

    rig.patch(
        &public("b"),
        json!({})
            .annotated(AUTH, "true")
            .annotated("serving.kserve.io/stop", "true"),
    )
    .ok();
    rig.until_gone(&policy("team", "shared"));
    rig.until_event("team", "AuthPostureMismatch", "a");
}

#[test]
fn a_gateway_is_scraped_unless_it_opts_out() {
    let mut rig = Rig::start("monitoring", json!({}));
    let own = gateway("team", "own", json!({}));
    let monitor = named("monitoring.coreos.com/v1", "PodMonitor", "team", "own-metrics");
    let ingress = json!({"ingress": r#"{"kserveIngressGateway": "team/own"}"#});
    let [stored, _] = rig.create_all([&own, &config_map("admitd-system", "inferenceservice-config", ingress)]);
    let made = rig.until_there(&monitor);
    assert_controlled_by(&made, &stored);
    assert_eq!(made["spec"]["podMetricsEndpoints"][0]["path"], "/stats/prometheus");
    rig.assert_restart_writes_nothing();
    rig.patch(&own, json!({}).labelled("monitoring.opendatahub.io/scrape", "false"))
        .ok();
    rig.until_gone(&monitor);
}
