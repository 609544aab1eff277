//! `wandb-ingress` and `wandb-services`.

use admitd_testkit::objects::*;
use serde_json::{Value, json};

use super::{Rig, assert_controlled_by};

pub(super) fn install() -> Value {
    named("apps.wandb.com/v2", "WeightsAndBiases", "team", "wb").with_spec(json!({
        "retentionPolicy": {"onDelete": "detach"},
        "wandb": {"hostname": "https://WB.example.com:8443/x", "additionalHostnames": ["b.example.com", "wb.example.com"], "version": "1", "features": {}, "bucketProxy": false},
        "networking": {"mode": "ingress", "ingress": {"ingressClassName": "nginx"}, "tls": {"secretName": "tls", "certManager": {"issuer": "i"}}},
    }))
}

pub(super) fn app(name: &str, install: &Value) -> Value {
    let owner = json!({"apiVersion": install["apiVersion"], "kind": install["kind"], "name": "wb", "uid": install["metadata"]["uid"]});
    named("apps.wandb.com/v2", "Application", "team", name)
        .with(json!({"metadata": {"ownerReferences": [owner]}}))
        .with_spec(json!({"serviceTemplate": {"ports": [{"name": "web", "port": 80, "targetPort": 8080}]}}))
}

fn networking(patch: Value) -> Value {
    json!({"spec": {"networking": patch}})
}

#[test]
fn one_ingress_routes_to_all_apps_while_it_is_managed() {
    let mut rig = Rig::start("wandb-ingress", json!({}));
    let wb = rig.create(&install()).ok();
    let ingress = |name| named("networking.k8s.io/v1", "Ingress", "team", name);
    rig.create_all([
        &app("api", &wb),
        &app("frontend", &wb),
        &app("weave", &wb).labelled("weightsandbiases.apps.wandb.com/component", "x"),
    ]);
    let paths = |ingress: &Value| {
        ingress["spec"]["rules"]
            .as_array()
            .unwrap()
            .iter()
            .map(|rule| rule["http"]["paths"].as_array().unwrap().len())
            .collect::<Vec<_>>()
    };
    let made = rig.until(&ingress("wb"), |made| paths(made) == [8, 8]);
    assert_eq!(
        made["spec"]["tls"],
        json!([{"secretName": "tls", "hosts": ["wb.example.com", "b.example.com"]}])
    );
    assert_eq!(
        made["spec"]["rules"][1]["http"]["paths"][7],
        json!({"path": "/", "pathType": "Prefix", "backend": {"service": {"name": "frontend", "port": {"number": 80}}}})
    );
    assert_eq!(
        made["metadata"]["annotations"],
        json!({"nginx.ingress.kubernetes.io/proxy-body-size": "0", "cert-manager.io/issuer": "i"})
    );
    assert_eq!(
        made["metadata"]["ownerReferences"],
        app("api", &wb)["metadata"]["ownerReferences"]
    );

    let undo = networking(json!({"mode": "ingress", "ingress": {"managed": null}}))
        .with(json!({"metadata": {"annotations": {"admitd.dev/ingress-managed": "true"}}}));
    let annotated = json!({}).annotated("admitd.dev/ingress-managed", "false");
    let by_gateway = networking(json!({"mode": "gateway"}));
    let mut ways_out = vec![annotated.clone(), by_gateway.clone()];
    // The operator's older CRDs prune the field.
    if std::env::var_os("ADMITD_TEST_CRDS").is_none() {
        ways_out.push(networking(json!({"ingress": {"managed": false}})));
    }
    for way_out in ways_out {
        rig.patch(&wb, way_out).ok();
        rig.until_gone(&ingress("wb"));
        rig.patch(&wb, undo.clone()).ok();
        rig.until_there(&ingress("wb"));
    }
    rig.patch(&wb, networking(json!({"ingress": {"name": "renamed"}}))).ok();
    rig.delete(&app("api", &wb)).ok();
    rig.until(&ingress("renamed"), |made| paths(made) == [1, 1]);
    rig.until_gone(&ingress("wb"));

    rig.assert_common_rules(&ingress("renamed"));
    let foreign = rig.get(&ingress("renamed"));
    assert!(
        rig.until_event("team", "NameTaken", "wb")
            .contains("Ingress team/renamed")
    );
    for way_out in [annotated, by_gateway] {
        rig.after(|| {
            rig.patch(&wb, way_out).ok();
        });
        assert_eq!(rig.get(&ingress("renamed")), foreign);
    }
}

#[test]
fn an_ingress_without_paths_stays_until_it_is_renamed() {
    let mut rig = Rig::start("wandb-ingress", json!({}));
    let ingress = named("networking.k8s.io/v1", "Ingress", "team", "wb");
    let wb = rig.create(&install()).ok();
    let api = rig.create(&app("api", &wb)).ok();
    let made = rig.until_there(&ingress);
    rig.restart(|plane| {
        plane.delete(&api).ok();
    });
    assert_eq!(rig.get(&ingress), Some(made));
    rig.patch(&wb, networking(json!({"ingress": {"name": "renamed"}}))).ok();
    rig.until_gone(&ingress);
}

#[test]
fn a_probe_becomes_the_load_balancers_health_check() {
    let mut rig = Rig::start("wandb-services", json!({}));
    let probing = |probe: Value| {
        let container =
            json!({"name": "app", "ports": [{"name": "http", "containerPort": 8080}], "readinessProbe": probe});
        json!({"spec": {"podTemplate": {"spec": {"containers": [container]}}}})
    };
    let up = json!({"httpGet": {"path": "/up", "port": "http"}});
    let wb = rig.create(&install()).ok();
    let api = rig.create(&app("api", &wb).with(probing(up.clone()))).ok();
    let service = named("v1", "Service", "team", "api");
    let first = rig.until_there(&service);
    assert_controlled_by(&first, &api);
    let identity = json!({"app.kubernetes.io/name": "api", "app.kubernetes.io/instance": "team"});
    assert_eq!(first["metadata"]["labels"], identity);
    assert_eq!(first["spec"]["selector"], identity);
    assert_eq!(
        first["metadata"]["managedFields"][0]["manager"],
        "application-controller"
    );
    rig.patch(&service, json!({}).labelled("theirs", "x").annotated("theirs", "x"))
        .ok();

    let until = |checks: Value| {
        let generated = checks
            .as_object()
            .unwrap()
            .iter()
            .map(|(key, value)| (format!("alb.ingress.kubernetes.io/{key}"), value.clone()));
        let expected = generated.collect::<Value>().with(json!({"theirs": "x"}));
        let stored = rig.until(&service, |stored| stored["metadata"]["annotations"] == expected);
        assert_eq!(stored["spec"]["clusterIP"], first["spec"]["clusterIP"]);
        assert_eq!(stored["metadata"]["labels"]["theirs"], "x");
        stored
    };
    let class = named("networking.k8s.io/v1", "IngressClass", "", "nginx")
        .with_spec(json!({"controller": "ingress.k8s.aws/alb"}));
    let basic = json!({"healthcheck-protocol": "HTTP", "healthcheck-path": "/up", "healthcheck-port": "8080", "healthcheck-interval-seconds": "10", "unhealthy-threshold-count": "3"});
    rig.create(&class).ok();
    until(basic.clone());
    rig.patch(&api, json!({"spec": {"serviceTemplate": {"type": "NodePort"}}}))
        .ok();
    let basic = basic.with(json!({"healthcheck-port": "web"}));
    let on_nodes = until(basic.clone());
    for (probe, checks) in [
        (
            up.with(json!({"periodSeconds": 5})),
            basic.with(json!({"healthcheck-interval-seconds": "5", "healthcheck-timeout-seconds": "4"})),
        ),
        (
            up.with(json!({"periodSeconds": 2, "timeoutSeconds": 20})),
            basic.with(json!({"healthcheck-interval-seconds": null, "healthcheck-timeout-seconds": "14"})),
        ),
        (json!({"tcpSocket": {"port": 8080}}), json!({})),
        (up, basic.clone()),
    ] {
        rig.patch(&api, probing(probe)).ok();
        assert_eq!(until(checks)["spec"]["ports"], on_nodes["spec"]["ports"]);
    }
    rig.patch(&wb, networking(json!({"mode": "gateway"}))).ok();
    until(json!({}));
    rig.patch(&wb, networking(json!({"mode": "ingress"}))).ok();
    until(basic);
    rig.delete(&class).ok();
    until(json!({}));
    rig.assert_common_rules(&service);
}
