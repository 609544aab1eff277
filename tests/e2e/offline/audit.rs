//! `admitd audit`.

use admitd_testkit::objects::*;
use admitd_testkit::{ControlPlane, in_parallel};
use serde_json::json;

use super::{assert_only_read, findings};
use crate::{admitd, admitd_on, assert_has, json, write, yaml_documents};

#[test]
fn it_finds_what_was_stored_before_admitd_and_counts_each_workload_once() {
    let plane = ControlPlane::start();
    let folder = tempfile::tempdir().unwrap();
    plane.create_all([
        &quota("team", 8),
        &service("team", "fills-it", 8),
        &quota("default", 1),
        &service("default", "over", 2),
    ]);
    plane.create_all([
        &isvc("kube-system", "7b"),
        &named("v1", "ServiceAccount", "team", "plain"),
        &ray_pod("team", "head"),
    ]);
    // More than one page.
    in_parallel(600, 8, |index| {
        plane.create(&isvc("team", &format!("s{index:03}"))).ok()
    });
    plane.create(&isvc("team", "z.last")).ok();
    let rule = json!({"id": "named", "match": {"resources": ["serviceaccounts", "widgets.example.com"]}, "cel": "object.kind == 'ServiceAccount' && object.metadata.name != 'plain'"});
    let config = write(
        &folder,
        "config.yaml",
        json!({"rules": [rule], "policies": {"ray-tls": {"image": "sh"}}}).to_string(),
    );
    let audit = |user: &str, format: &str| {
        admitd_on(
            &plane,
            &[
                "audit",
                "--config",
                &config,
                "-o",
                format,
                "--kubeconfig",
                plane.kubeconfig(user).to_str().unwrap(),
            ],
        )
    };

    let output = audit("admitd", "json");
    let report = json(&output.stdout);
    let expected = [
        "plain: named",
        "quota: gpu-quota-spec",
        "over: gpu-quota",
        "fills-it: gpu-quota",
        "7b: isvc-name protected-namespaces",
        "z.last: isvc-name",
    ];
    assert_eq!(output.code, Some(1));
    assert_eq!(
        output.stderr,
        "warning: rule named: the cluster has no resource widgets.example.com\n"
    );
    assert_eq!(findings(&report), expected);
    assert_has(
        &output.stdout,
        &["this leaves 0 of the 8 GPUs of GPUQuota team/quota free"],
    );
    assert_eq!(report["summary"]["checked"], 608);
    assert_eq!(report["summary"]["patched"], 1);
    assert_only_read(&plane);

    let reports = yaml_documents(&audit("admitd", "policyreport").stdout);
    let summaries: Vec<_> = reports
        .iter()
        .map(|r| json!([r["metadata"]["namespace"], r["summary"]["pass"], r["summary"]["fail"]]))
        .collect();
    assert_eq!(
        summaries,
        [
            json!(["default", 0, 1]),
            json!(["kube-system", 0, 2]),
            json!(["team", 602, 2])
        ]
    );

    let kinds =
        "serviceaccounts,pods,gpuquotas,inferenceservices.inference.llmkube.dev,inferenceservices.serving.kserve.io";
    let dump = write(
        &folder,
        "dump.yaml",
        plane.kubectl(&["get", kinds, "-A", "-o", "yaml"], "").ok(),
    );
    let from_files = json(&admitd(&["audit", "--config", &config, "--state", &dump, "-o", "json"], "").stdout);
    assert_eq!(findings(&from_files), findings(&report));
    assert_eq!(from_files["summary"], report["summary"]);

    // An audit that cannot see everything is no pass.
    let blind = audit("bob", "text");
    assert_eq!(blind.code, Some(2));
    assert_has(&blind.stderr, &["cannot list", "forbidden"]);
}

#[test]
fn sarif_from_a_cluster_has_a_file_for_each_result_and_no_placeholder() {
    let plane = ControlPlane::start();
    plane.create(&config_map("team", "settings", json!({}))).ok();
    let in_team = json!({"resources": ["configmaps"], "namespaces": ["team"]});
    let rule = json!({"id": "none", "match": in_team, "cel": "false", "message": "write {0}"});
    let folder = tempfile::tempdir().unwrap();
    let config = write(&folder, "config.json", json!({"rules": [rule]}).to_string());
    let sarif = json(&admitd_on(&plane, &["audit", "--config", &config, "-o", "sarif"]).stdout);
    let result = &sarif["runs"][0]["results"][0];
    let file = &result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"];
    assert_eq!(file, "cluster/team/configmaps/settings");
    assert_has(result["message"]["text"].as_str().unwrap(), &["write {{0}}"]);
}
