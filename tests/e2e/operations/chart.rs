//! The Helm chart and the plain install. With no kubelet, the test starts what the Deployment describes.

mod features;
mod rights;

use std::process::Command;

use admitd_testkit::objects::*;
use admitd_testkit::{Admitd, ControlPlane, Output, crds, free_port, program, run, wait_until};
use serde_json::{Value, json};

use self::features::{Surroundings, try_the_defaults, try_the_derived_resources};
use crate::{admitd, assert_has, entries_without_tokens, launch, validating_configuration, yaml_documents};

const CHART: &str = "manifests/chart";

pub fn helm_offline(values: &Value) -> Output {
    let arguments = [
        "template",
        "admitd",
        CHART,
        "--namespace=admitd-system",
        "--kube-version=1.34.0",
        "--values=-",
    ];
    run(Command::new(program("helm")).args(arguments), values.to_string())
}

fn helm(plane: &ControlPlane, arguments: &[&str], values: &Value) -> Output {
    run(
        plane
            .command(&program("helm"))
            .args(arguments)
            .arg("--namespace=admitd-system"),
        values.to_string(),
    )
}

fn own(api_version: &str, kind: &str) -> Value {
    named(api_version, kind, "admitd-system", "admitd")
}

fn mounted_config(config_map: &Value) -> Value {
    yaml_documents(config_map["data"]["config.yaml"].as_str().unwrap()).remove(0)
}

/// Runs the Deployment's container: its arguments, its config and its ServiceAccount, at the Service's address.
pub fn run_pod(plane: &ControlPlane) -> Admitd {
    let pod = &plane.get(&own("apps/v1", "Deployment")).unwrap()["spec"]["template"]["spec"];
    let arguments = pod["containers"][0]["args"]
        .as_array()
        .unwrap()
        .iter()
        .map(|argument| argument.as_str().unwrap());
    let service = &plane.get(&own("v1", "Service")).unwrap()["spec"];
    let account = pod["serviceAccountName"].as_str().unwrap();
    let token = plane.kubectl_line(&format!("create token -n admitd-system {account}"));
    let admitd = launch()
        .args(arguments.skip(1).filter(|argument| !argument.starts_with("--config=")))
        .args([format!(
            "--listen={}:{}",
            service["clusterIP"].as_str().unwrap(),
            service["ports"][0]["port"]
        )])
        .config(mounted_config(&plane.get(&own("v1", "ConfigMap")).unwrap()))
        .kubeconfig(&plane.kubeconfig(token.trim()))
        .start();
    Admitd::await_calls(&[&admitd], plane);
    admitd
}

fn everything() -> Value {
    let schema = crate::json(&admitd(&["print", "schema"], "").ok());
    let ids = schema["properties"]["reconcilers"]["properties"]
        .as_object()
        .unwrap()
        .keys();
    let reconcilers = ids.map(|id| (id.clone(), json!({"enabled": true}))).collect::<Value>();
    let monitoring = json!({"monitoring": {"monitoringNamespace": "team", "serviceAccount": {"name": "puller"}}});
    let config = json!({"reconcilers": reconcilers.with(monitoring), "servingApi": {"enabled": true}});
    json!({"multitenancy": {"enabled": true}, "config": config})
}

#[test]
fn install_upgrade_roll_back_and_uninstall_with_no_rbac_denial() {
    let plane = ControlPlane::bare();
    for crd in crds::all() {
        plane.install_crd(&crd);
    }
    plane
        .create(&namespace("admitd-system").labelled("pod-security.kubernetes.io/enforce", "restricted"))
        .ok();
    let values = json!({"service": {"port": free_port()}});
    let installed = helm(&plane, &["install", "admitd", CHART, "--values=-"], &values);
    assert!(!installed.stderr.contains("PodSecurity"), "{installed:?}");
    installed.ok();
    let template = &plane.get(&own("apps/v1", "Deployment")).unwrap()["spec"]["template"];
    plane
        .dry_run(&own("v1", "Pod").with_spec(template["spec"].clone()))
        .ok();
    assert_eq!(plane.get(&validating_configuration()).unwrap()["webhooks"], Value::Null);

    let mut admitd = run_pod(&plane);
    try_the_defaults(&plane, "1");
    let entries = || entries_without_tokens(&plane);
    let tenant_role = named("rbac.authorization.k8s.io/v1", "ClusterRole", "", "llmkube-tenant");
    assert!(!entries().to_string().contains("llmkube"));
    assert!(plane.get(&tenant_role).is_none());
    assert!(!plane.audit_log().iter().any(|event| event.uri.contains("llmkube")));

    let before = entries();
    admitd.stop();
    let surroundings = Surroundings::start();
    let all_on = values.with(everything()).with(surroundings.values());
    helm(&plane, &["upgrade", "admitd", CHART, "--values=-"], &all_on).ok();
    assert_eq!(entries(), before);
    let mut admitd = run_pod(&plane);
    plane.kubectl_line("create rolebinding -n team alice --clusterrole=llmkube-tenant --user=alice");
    plane.create(&quota("team", 2)).ok();
    let alice = plane.client("alice");
    alice.until_denied(&service("team", "big", 3), "[gpu-quota]");
    alice.create(&service("team", "small", 2)).ok();
    alice.create(&service("team", "big", 1)).denied("[gpu-quota]");
    for attempt in [
        alice.delete(&quota("team", 2)),
        alice.patch(&quota("team", 2), quota("team", 9)),
        alice.read(&admitd_testkit::path_of(&quota("team", 2))),
    ] {
        assert_has(attempt.message(), &[r#"User "alice" cannot"#]);
    }
    plane.until(&quota("team", 2), |quota| {
        quota["status"]["usedGPUCount"] == 2 && quota["status"]["admissionDenials"] == 1
    });
    alice.until_there(&applied_quota("team", "team.quota"));
    alice
        .patch_at(&service("team", "small", 2), "scale", json!({"spec": {"replicas": 1}}))
        .ok();
    alice.create(&isvc("team", "alices")).ok();
    let cluster_quota = plane
        .create(&cluster_quota("unit", json!({"namespaces": ["other"]})))
        .ok();
    plane.until(&cluster_quota, |quota| quota["status"].is_object());
    plane
        .patch(&cluster_quota, json!({"spec": {"budget": {"gpuHours": 1000}}}))
        .ok();
    let bound = gpu_pod("other", "bound", 1).with_spec(json!({"nodeName": "node"}));
    plane.create(&namespace("other"));
    plane.create(&bound).ok();
    let record = plane.until_there(&gpu_usage(&ago(0).strftime("%Y-%m").to_string(), "other"));
    plane.until(&cluster_quota, |quota| quota["status"]["spent"].is_object());
    try_the_defaults(&plane, "2");
    try_the_derived_resources(&plane);
    surroundings.try_the_cluster_import(&plane);
    surroundings.try_the_platform(&plane);
    admitd.stop();
    assert_eq!(
        plane
            .audit_log()
            .into_iter()
            .filter(|event| event.code == 403)
            .collect::<Vec<_>>(),
        []
    );

    let before = entries();
    helm(&plane, &["rollback", "admitd", "1"], &json!({})).ok();
    assert_eq!(entries(), before);
    assert_eq!(plane.get(&tenant_role), None);
    let admitd = run_pod(&plane);
    plane.until_admitted(&service("team", "big", 9));

    helm(&plane, &["uninstall", "admitd"], &json!({})).ok();
    admitd.until_logged("cannot register");
    plane.until_admitted(&isvc("team", "7b"));
    assert!(plane.get(&validating_configuration()).is_none());
    assert!(plane.get(&quota("team", 2)).is_some());
    assert!(plane.get(&cluster_quota).is_some());
    assert!(plane.get(&record).is_some());
}

#[test]
fn it_installs_beside_llmkubes_crd_and_roles_with_every_option() {
    let plane = ControlPlane::bare();
    let theirs = |object: Value| {
        plane
            .create(
                &object
                    .labelled("app.kubernetes.io/managed-by", "Helm")
                    .annotated("meta.helm.sh/release-name", "llmkube"),
            )
            .ok()
    };
    let crd = theirs(crds::crd(LLMKUBE, "GPUQuota", false));
    theirs(named(
        "rbac.authorization.k8s.io/v1",
        "ClusterRole",
        "",
        "llmkube-tenant",
    ));
    for (api_version, kind) in [
        ("cert-manager.io/v1", "Certificate"),
        ("cert-manager.io/v1", "Issuer"),
        ("monitoring.coreos.com/v1", "ServiceMonitor"),
        ("monitoring.coreos.com/v1", "PrometheusRule"),
    ] {
        plane.install_crd(&crds::crd(api_version, kind, false));
    }
    let on = json!({"enabled": true});
    let values = json!({
        "multitenancy": {"enabled": true, "createRoles": false}, "tls": {"certManager": on, "clientCaConfigMap": "clients"}, "networkPolicy": on,
        "serviceMonitor": on, "prometheusRule": on, "dashboard": on, "otlp": {"endpoint": "http://127.0.0.1:1"}, "tolerations": [{"operator": "Exists"}],
    });
    helm(
        &plane,
        &["install", "admitd", CHART, "--create-namespace", "--values=-"],
        &values,
    )
    .ok();
    assert_eq!(
        plane.get(&own("cert-manager.io/v1", "Certificate")).unwrap()["spec"]["dnsNames"],
        json!(["admitd.admitd-system.svc"])
    );
    assert!(
        plane.get(&own("monitoring.coreos.com/v1", "PrometheusRule")).unwrap()["spec"]["groups"][0]["rules"].is_array()
    );
    helm(&plane, &["uninstall", "admitd"], &json!({})).ok();
    assert_eq!(plane.get(&crd).unwrap()["spec"], crd["spec"]);

    // The plain install, too, leaves the server's entries alone.
    plane.kubectl_line("apply -k manifests/install");
    let printed = yaml_documents(&admitd(&["print", "webhooks"], "").ok()).remove(1);
    let filled = plane
        .patch(&validating_configuration(), json!({"webhooks": printed["webhooks"]}))
        .ok();
    plane.kubectl_line("apply -k manifests/install");
    assert_eq!(plane.get(&validating_configuration()), Some(filled));
    assert_has(
        &helm_offline(&json!({"multitenancy": {"enable": true}})).stderr,
        &["enable"],
    );
}

#[test]
fn a_typo_in_the_config_fails_and_any_change_of_it_is_rolled_out() {
    for (config, typo) in [
        (json!({"policies": {"gpu-qouta": {}}}), "gpu-qouta"),
        (json!({"policies": {"gpu-quota": {"workload": []}}}), "workload"),
        (json!({"policies": {"isvc-name": {"mode": "warning"}}}), "mode"),
        (json!({"rules": [{"id": "a", "match": {"resource": []}}]}), "resource"),
    ] {
        let refused = helm_offline(&json!({"config": config}));
        assert_has(&refused.stderr, &["schema", typo]);
    }
    let pod_of = |values: Value| {
        let rendered = yaml_documents(&helm_offline(&values).ok());
        let deployment = rendered.iter().find(|object| object["kind"] == "Deployment");
        deployment.unwrap()["spec"]["template"].clone()
    };
    let warning = json!({"config": {"defaultMode": "warn", "policies": {"isvc-name": null}}});
    assert_ne!(pod_of(json!({})), pod_of(warning.clone()));
    let quiet = json!({"rollOutConfig": false});
    assert_eq!(pod_of(quiet.clone()), pod_of(warning.with(quiet)));
    assert_has(
        &pod_of(json!({"webhookPort": 10250})).to_string(),
        &["--listen=:10250", r#""containerPort":10250"#],
    );
}

#[test]
fn the_crds_and_the_runtimes_stay_through_upgrades_rollbacks_and_an_uninstall() {
    let plane = ControlPlane::bare();
    plane.install_crd(&crds::named("clusterservingruntimes.serving.kserve.io"));
    let on = json!({"multitenancy": {"enabled": true}, "runtimes": {"install": ["ovms"]}});
    helm(
        &plane,
        &["install", "admitd", CHART, "--create-namespace", "--values=-"],
        &on,
    )
    .ok();
    let quotas = [quota("team", 2), cluster_quota("unit", json!({}))];
    for quota in &quotas {
        wait_until("the CRD", || plane.create(quota).is_ok());
    }
    helm(&plane, &["upgrade", "admitd", CHART, "--values=-"], &on).ok();
    helm(&plane, &["upgrade", "admitd", CHART, "--reset-values"], &json!({})).ok();
    for revision in ["2", "1"] {
        helm(&plane, &["rollback", "admitd", revision], &json!({})).ok();
    }
    let annotations = &plane.get(&validating_configuration()).unwrap()["metadata"]["annotations"];
    assert_eq!(annotations["admissions.enforcer/disabled"], "true");
    let scope = &plane.get(&own("v1", "ResourceQuota")).unwrap()["spec"]["scopeSelector"];
    assert_eq!(
        scope["matchExpressions"][0]["values"],
        json!(["system-cluster-critical"])
    );
    helm(&plane, &["uninstall", "admitd"], &json!({})).ok();
    let runtimes = plane.list(&named("serving.kserve.io/v1alpha1", "ClusterServingRuntime", "", ""));
    assert_eq!(runtimes.len(), 1);
    helm(&plane, &["install", "admitd", CHART, "--values=-"], &on).ok();
    assert!(quotas.iter().all(|quota| plane.get(quota).is_some()));
}

/// Argo CD renders the chart with the kinds that the cluster has.
#[test]
fn the_rendered_chart_does_not_change_once_its_crds_exist() {
    let render = |kinds: &[&str]| {
        let mut command = Command::new(program("helm"));
        command.args(["template", "admitd", CHART, "--set=multitenancy.enabled=true"]);
        command.args(kinds.iter().map(|kind| format!("--api-versions={LLMKUBE}/{kind}")));
        run(command.arg("--kube-version=1.34.0"), "").ok()
    };
    let crd = "name: gpuquotas.inference.llmkube.dev";
    let first = render(&[]);
    assert_has(&first, &[crd]);
    assert_eq!(render(&["GPUQuota"]), first);
    // Beside LLMKube, the CRD is LLMKube's.
    assert!(!render(&["GPUQuota", "Model"]).contains(crd));
}

#[test]
fn as_a_subchart_it_renders_the_same_and_obeys_its_condition() {
    let parent = tempfile::tempdir().unwrap();
    let dependency = json!({"name": "admitd", "version": "*", "condition": "admitd.enabled"});
    let chart = json!({"apiVersion": "v2", "name": "platform", "version": "1.0.0", "dependencies": [dependency]});
    std::fs::write(parent.path().join("Chart.yaml"), chart.to_string()).unwrap();
    std::fs::create_dir(parent.path().join("charts")).unwrap();
    run(
        Command::new("cp")
            .args(["-r", CHART])
            .arg(parent.path().join("charts/admitd")),
        "",
    )
    .ok();
    let values = json!({"multitenancy": {"enabled": true}});
    let rendered = |is_enabled: bool| {
        let mut command = Command::new(program("helm"));
        command.args([
            "template",
            "admitd",
            "--namespace=admitd-system",
            "--kube-version=1.34.0",
            "--values=-",
        ]);
        let values = json!({"global": {"team": "platform"}, "admitd": values.with(json!({"enabled": is_enabled}))});
        yaml_documents(&run(command.arg(parent.path()), values.to_string()).ok())
    };
    assert_eq!(rendered(true), yaml_documents(&helm_offline(&values).ok()));
    assert!(rendered(false).iter().all(Value::is_null));
}
