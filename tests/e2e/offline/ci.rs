//! `check` never passes by seeing less than the cluster would.

use std::path::Path;
use std::process::{Command, Stdio};

use admitd_testkit::objects::*;
use admitd_testkit::{ControlPlane, program, run};
use serde_json::{Value, json};

use super::{check, findings, stream};
use crate::{BINARY, admitd, admitd_on, assert_has, json, write};

const EXAMPLES: [&str; 3] = ["--config", "testdata/config.yaml", "testdata/examples"];

fn under_a_cap_of_8(replicas: u32) -> [Value; 3] {
    [
        quota("team", 8),
        model("team", "m", 1),
        service("team", "chat", replicas),
    ]
}

#[test]
fn a_kustomization_and_a_chart_are_rendered_by_default() {
    let folder = tempfile::tempdir().unwrap();
    let raise = json!([{"op": "replace", "path": "/spec/replicas", "value": 60}]).to_string();
    let patch = json!({"target": {"kind": "InferenceService"}, "patch": raise});
    write(&folder, "kustomize/base/all.yaml", stream(&under_a_cap_of_8(2)));
    write(&folder, "kustomize/base/kustomization.yaml", "resources: [all.yaml]\n");
    let overlay = json!({"resources": ["../base"], "patches": [patch]});
    write(&folder, "kustomize/prod/kustomization.yaml", overlay.to_string());
    write(
        &folder,
        "chart/Chart.yaml",
        "{apiVersion: v2, name: chart, version: 1.0.0}",
    );
    write(&folder, "chart/values.yaml", "replicas: 60\n");
    let template = stream(&under_a_cap_of_8(77)).replace("77", "{{ .Values.replicas }} ");
    write(&folder, "chart/templates/all.yaml", template);

    let path = |name: &str| folder.path().join(name).to_str().unwrap().to_owned();
    let unrendered = admitd(&["check", "--render=false", &path("kustomize")], "");
    assert_eq!(unrendered.code, Some(0));
    assert_has(
        &unrendered.stderr,
        &["prod: its files were read as they lie", "kubectl kustomize"],
    );
    assert_eq!(
        admitd(&["check", "--render=false", "--fail-on=warn", &path("kustomize")], "").code,
        Some(1)
    );

    let tools = ["kubectl", "helm"].map(|name| program(name).parent().unwrap().to_owned());
    for name in ["kustomize", "kustomize/prod/kustomization.yaml", "chart"] {
        let mut command = Command::new(BINARY);
        command.args(["check", &path(name)]);
        let rendered = run(command.env("PATH", std::env::join_paths(&tools).unwrap()), "");
        assert_eq!(rendered.code, Some(1), "{rendered:?}");
        assert_has(&rendered.stdout, &["chat needs 60 GPUs"]);
        let without_tools = run(command.env("PATH", "/nonexistent"), "");
        assert_eq!(without_tools.code, Some(2), "{without_tools:?}");
    }

    write(&folder, "kustomize/a/kustomization.yaml", "resources: [../b]\n");
    write(&folder, "kustomize/b/kustomization.yaml", "resources: [../a]\n");
    let mut command = Command::new(BINARY);
    command.args(["check", "--render", &path("kustomize")]);
    let circular = run(command.env("PATH", &tools[0]), "");
    assert_has(&circular.stderr, &["cycle detected"]);
}

#[test]
fn an_assumed_namespace_is_noted() {
    let homeless = isvc("team", "chat")
        .with(json!({"metadata": {"namespace": null}}))
        .to_string();
    assert_has(
        &admitd(&["check", "-"], &homeless).stderr,
        &["the namespace default was assumed"],
    );
    assert_eq!(admitd(&["check", "-n", "default", "-"], &homeless).stderr, "");
}

#[test]
fn a_quota_below_its_use_is_warned_of() {
    let folder = tempfile::tempdir().unwrap();
    let state = write(&folder, "state.yaml", stream(&under_a_cap_of_8(6)));
    let lowered = admitd(&["check", "--state", &state, "-"], quota("team", 4).to_string());
    assert_has(&lowered.ok(), &["its limit is 4, but its namespaces use 6"]);
}

#[test]
fn with_a_base_a_rename_fits_and_each_quota_is_shown_before_and_after() {
    let folder = tempfile::tempdir().unwrap();
    let base = write(&folder, "base.yaml", stream(&under_a_cap_of_8(6)));
    let renamed = stream(&under_a_cap_of_8(7)).replace("chat", "talk");
    assert_eq!(check(&["--state", &base, "-"], &renamed).0, 1);
    let (code, report) = check(&["--state", &base, "--base", &base, "-"], &renamed);
    assert_eq!(code, 0);
    assert_eq!(
        report["quotas"],
        json!([{"quota": "team/quota", "gpusBefore": 6, "gpusAfter": 7, "limit": 8}])
    );
}

#[test]
fn the_installed_config_or_the_charts_values_are_used() {
    let rule = json!({"id": "none", "match": {"resources": ["configmaps"]}, "cel": "false"});
    let config = json!({"rules": [rule]});
    let plane = ControlPlane::start();
    let installed = config_map("admitd-system", "admitd", json!({"config.yaml": config.to_string()}));
    plane.create_all([&namespace("admitd-system"), &installed]);
    let folder = tempfile::tempdir().unwrap();
    let manifest = write(&folder, "a.json", config_map("team", "a", json!({})).to_string());
    let output = admitd_on(&plane, &["check", "--cluster", &manifest]);
    assert_has(&output.stdout, &["[none]"]);
    assert_has(&output.stderr, &["admitd-system/admitd"]);

    let values = write(&folder, "values.yaml", json!({"config": config}).to_string());
    assert_eq!(findings(&check(&["--config", &values, &manifest], "").1), ["a: none"]);
}

#[test]
fn a_pipe_in_a_folder_is_an_error_and_a_closed_one_keeps_the_verdict() {
    let folder = tempfile::tempdir().unwrap();
    run(Command::new("mkfifo").arg(folder.path().join("a.yaml")), "").ok();
    let output = admitd(&["check", folder.path().to_str().unwrap()], "");
    assert_eq!(output.code, Some(2));
    assert_has(&output.stderr, &["a.yaml: it is no regular file"]);

    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = Command::new(Path::new(BINARY));
    command.arg("check").args(EXAMPLES).stdout(writer).stderr(Stdio::null());
    assert_eq!(command.status().unwrap().code(), Some(1));
}

#[test]
fn sarif_names_the_template_of_piped_helm_output() {
    let piped = format!("---\n# Source: chart/templates/chat.yaml\n{}\n", isvc("team", "7b"));
    let sarif = json(&admitd(&["check", "-o", "sarif", "-"], piped).stdout);
    let location = &sarif["runs"][0]["results"][0]["locations"][0]["physicalLocation"];
    assert_eq!(location["artifactLocation"]["uri"], "chart/templates/chat.yaml");
}

#[test]
fn an_audit_shows_what_enforcing_would_deny_and_sums_it_up() {
    let folder = tempfile::tempdir().unwrap();
    let config = write(&folder, "config.yaml", "defaultMode: warn\n");
    let state = write(
        &folder,
        "state.yaml",
        stream(&[isvc("a", "1"), isvc("a", "2"), isvc("b", "3")]),
    );
    let audit = |flags: &[&str]| {
        admitd(
            &[&["audit", "--config", &config, "--state", &state], flags].concat(),
            "",
        )
    };
    assert_eq!(audit(&[]).code, Some(0));
    for (by, rows) in [("namespace", &["a 2 0", "b 1 0"][..]), ("policy", &["isvc-name 3 0"])] {
        let output = audit(&["--mode", "enforce", "--by", by]);
        assert_eq!(output.code, Some(1));
        assert_has(&output.stdout.split_whitespace().collect::<Vec<_>>().join(" "), rows);
    }
}

#[test]
fn a_deletion_from_the_base_is_judged() {
    let rule = json!({"id": "keep", "match": {"resources": ["configmaps"], "operations": ["DELETE"]}, "cel": "false"});
    let folder = tempfile::tempdir().unwrap();
    let config = write(&folder, "config.json", json!({"rules": [rule]}).to_string());
    let [kept, dropped] = ["kept", "dropped"].map(|name| config_map("team", name, json!({})));
    let base = write(&folder, "base.yaml", stream(&[kept.clone(), dropped]));
    let (code, report) = check(&["--config", &config, "--base", &base, "-"], kept.to_string());
    assert_eq!((code, findings(&report)), (1, vec!["dropped: keep".into()]));
}
