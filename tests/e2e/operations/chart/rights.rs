//! What the chart lets admitd's ServiceAccount do.

use std::collections::BTreeSet;

use admitd_testkit::objects::*;
use admitd_testkit::{ControlPlane, free_port, wait_until};
use serde_json::{Value, json};

use super::{CHART, everything, helm, helm_offline, run_pod};
use crate::{admitd, assert_has, write, yaml_documents};

/// Each permission on its own, as text.
fn permissions(objects: &[Value]) -> BTreeSet<String> {
    let mut all = BTreeSet::new();
    for role in objects.iter().filter(|object| object["metadata"]["name"] == "admitd") {
        for rule in role["rules"].as_array().into_iter().flatten() {
            let each = |key: &str| rule[key].as_array().cloned().unwrap_or(vec![Value::Null]);
            for resource in each("resources") {
                for verb in each("verbs") {
                    for name in each("resourceNames") {
                        all.insert(format!(
                            "{} {} {resource} {name} {verb}",
                            role["kind"], rule["apiGroups"]
                        ));
                    }
                }
            }
        }
    }
    all
}

#[test]
fn the_charts_rbac_is_what_print_rbac_derives() {
    let only_isvcs = json!({"gpu-quota": {"mode": "warn", "workloads": ["inferenceservices.serving.kserve.io"]}, "ray-tls": {"image": ""}});
    let counting = |quota: Value| json!({"multitenancy": {"enabled": true, "podFailurePolicy": "Ignore"}, "config": {"policies": {"gpu-quota": quota}}});
    let trainer = json!({"resource": "trainers.acme.io", "version": "v1", "kind": "Trainer", "pods": []});
    for values in [
        json!({}),
        everything(),
        counting(json!({"workloads": ["*"], "kinds": [trainer]})),
        counting(json!({"workloads": ["pods", "inferenceservices.serving.kserve.io", "rayjobs.ray.io"]})),
        counting(json!({"workloads": ["deployments.apps"]})),
        json!({"config": {"defaultMode": false, "policies": {"connections": {"mode": "warn"}, "gpu-quota": {"mode": "enforce"}}}}),
        json!({"multitenancy": {"enabled": true}, "config": {"policies": only_isvcs}, "tls": {"secretName": "mine"}}),
        json!({"multitenancy": {"enabled": true}, "config": {"defaultMode": "off", "reconcilers": {"gpu-quota-status": {"enabled": true}}}}),
    ] {
        let text = helm_offline(&values).ok();
        assert_eq!(text, helm_offline(&values).ok());
        let rendered = yaml_documents(&text);
        let folder = tempfile::tempdir().unwrap();
        let config = write(
            &folder,
            "config.yaml",
            rendered
                .iter()
                .find_map(|object| object["data"]["config.yaml"].as_str())
                .unwrap(),
        );
        let mut arguments = vec!["print", "rbac", "--config", &config];
        if values["tls"].is_object() {
            arguments.push("--supplied-tls");
        }
        let printed = yaml_documents(&admitd(&arguments, "").ok());
        let chart = permissions(&rendered);
        let derived = permissions(&printed);
        assert!(
            !chart.is_empty() && chart == derived,
            "{values}: {:#?}",
            chart.symmetric_difference(&derived)
        );
    }
}

#[test]
fn a_reload_beyond_rbac_fails_only_the_decisions_that_need_it() {
    let plane = ControlPlane::start();
    helm(
        &plane,
        &["install", "admitd", CHART, "--create-namespace", "--values=-"],
        &json!({"service": {"port": free_port()}}),
    )
    .ok();
    let admitd = run_pod(&plane);
    plane.create(&service("team", "chat", 2)).ok();
    admitd.reconfigure(json!({}));
    plane.until_denied(
        &service("team", "more", 1),
        "[gpu-quota] (object): cannot decide: models.inference.llmkube.dev cannot be listed",
    );
    assert_eq!(
        admitd.metric("admitd_view_synced", &[("resource", "gpuquotas.inference.llmkube.dev")]),
        0.0
    );
    plane
        .patch_at(&service("team", "chat", 2), "scale", json!({"spec": {"replicas": 1}}))
        .ok();
    plane
        .create(&isvc("team", "no-gpus").with_spec(json!({"predictor": {"model": null}})))
        .ok();

    helm(
        &plane,
        &[
            "upgrade",
            "admitd",
            CHART,
            "--reuse-values",
            "--take-ownership",
            "--force-conflicts",
            "--set=multitenancy.enabled=true",
        ],
        &json!({}),
    )
    .ok();
    wait_until("the watches to recover", || {
        plane.create(&service("team", "more", 1)).is_ok()
    });

    // A rollback takes the permissions away again, while this replica still answers.
    let models = [("resource", "models.inference.llmkube.dev")];
    let errors = admitd.metric("admitd_watch_errors_total", &models);
    helm(&plane, &["rollback", "admitd", "1"], &json!({})).ok();
    admitd.until_metric("admitd_watch_errors_total", &models, |now| now > errors + 1.0);
    plane.create(&service("team", "last", 1)).ok();
}

#[test]
fn by_default_it_can_only_get_other_secrets_than_its_own() {
    let plane = ControlPlane::bare();
    helm(&plane, &["install", "admitd", CHART, "--create-namespace"], &json!({})).ok();
    let admitd = plane.client(plane.kubectl_line("create token -n admitd-system admitd").trim());
    let theirs = plane.create(&secret("team", "database", json!({}))).ok();
    assert_eq!(admitd.get(&theirs).as_ref(), Some(&theirs));
    for attempt in [
        admitd.read("/api/v1/secrets"),
        admitd.patch(&theirs, json!({"stringData": {"a": "b"}})),
        admitd.delete(&theirs),
        admitd.create(&secret("team", "another", json!({}))),
    ] {
        assert_has(attempt.message(), &["is forbidden", "cannot"]);
    }

    // RBAC lets it write a Secret of this name anywhere. Of this type, that would get it another account's token.
    let ray_tls = named("v1", "Secret", "kube-system", "ray-tls");
    let token = ray_tls
        .annotated("kubernetes.io/service-account.name", "default")
        .with(json!({"type": "kubernetes.io/service-account-token"}));
    let path = format!("{}?fieldManager=admitd&dryRun=All", admitd_testkit::path_of(&ray_tls));
    let apply = |secret| admitd.call("PATCH", &path, "application/apply-patch+yaml", secret);
    wait_until("the admission policy", || {
        apply(&token).message().contains("may not write a Secret of this type")
    });
    apply(&ray_tls).ok();
}
