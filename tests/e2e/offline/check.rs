//! What `check` decides.

use admitd_testkit::objects::*;
use serde_json::{Value, json};

use super::{assert_only_read, check, findings, stream};
use crate::{admitd, admitd_on, assert_has, guarded, json, write, yaml_documents};

/// A result's findings of one effect, as the server words them.
fn messages(result: &Value, effect: &str) -> Vec<String> {
    let mut messages = Vec::new();
    for finding in result["findings"].as_array().unwrap() {
        if finding["effect"] == effect {
            let text = |key: &str| finding[key].as_str().unwrap();
            messages.push(format!("[{}] {}: {}", text("policy"), text("path"), text("message")));
        }
    }
    messages
}

#[test]
fn every_example_gets_the_verdict_and_the_patch_of_a_real_cluster() {
    let (plane, _admitd) = guarded(json!({}));
    let (code, report) = check(&["--config", "testdata/config.yaml", "testdata/examples"], "");
    let results = report["results"].as_array().unwrap();
    assert_eq!(code, 1);
    assert_eq!(report["summary"]["denied"], 5);
    assert_eq!(report["summary"]["patched"], 1);
    let mut files: Vec<_> = results.iter().map(|result| result["file"].as_str().unwrap()).collect();
    files.dedup();
    let objects: Vec<Value> = files
        .iter()
        .flat_map(|file| yaml_documents(&std::fs::read_to_string(file).unwrap()))
        .collect();
    assert_eq!(files.len(), std::fs::read_dir("testdata/examples").unwrap().count());
    assert_eq!(objects.len(), results.len());

    for (object, result) in objects.iter().zip(results) {
        if object["metadata"]["name"] == "admitd-system" {
            continue;
        }
        // With the patch applied beforehand there is nothing left for admitd to do, but for the API server's defaults.
        let patch: Option<json_patch::Patch> = serde_json::from_value(result["patch"].clone()).unwrap();
        let mut patched = object.clone();
        json_patch::patch(&mut patched, &patch.unwrap_or_default()).unwrap();
        let expected = plane.dry_run(&patched);
        let reply = plane.create(object);
        assert_eq!(reply.is_ok(), result["allowed"] == true, "{result}");
        assert_eq!(reply.warnings.len(), messages(result, "advised").len(), "{result}");
        let (_, denial) = reply.message().split_once("denied the request: ").unwrap_or_default();
        assert_eq!(denial, messages(result, "denied").join("\n"));
        assert_eq!(reply.body["spec"], expected.body["spec"]);
        assert_eq!(
            reply.body["spec"]["initContainers"].is_array(),
            result["patch"].is_array()
        );
    }
}

#[test]
fn two_files_that_overrun_a_quota_together_are_caught_wherever_it_sorts() {
    for quota_file in ["0.yaml", "b.yaml", "z/quota.yml"] {
        let folder = tempfile::tempdir().unwrap();
        let selecting = quota("admitd-system", 8)
            .with_spec(json!({"namespaceRef": null, "selector": {"matchLabels": {"org": "ml"}}}));
        write(
            &folder,
            quota_file,
            stream(&[
                selecting,
                model("team", "model", 5),
                namespace("team").labelled("org", "ml"),
            ]),
        );
        let a = write(&folder, "a.json", service("team", "a", 1).to_string());
        write(&folder, "c.json", service("team", "c", 1).to_string());
        assert_eq!(check(&[&a, folder.path().join(quota_file).to_str().unwrap()], "").0, 0);
        let (code, report) = check(&[folder.path().to_str().unwrap()], "");
        assert_eq!(code, 1);
        assert_eq!(findings(&report), ["c: gpu-quota"]);
    }
    let generated = service("team", "", 5).with(json!({"metadata": {"generateName": "job-"}}));
    assert_eq!(
        check(&["-"], stream(&[quota("team", 8), generated.clone(), generated])).1["summary"]["denied"],
        1
    );
}

#[test]
fn an_object_in_the_state_is_an_update_and_reviews_are_replayed() {
    let folder = tempfile::tempdir().unwrap();
    let state = write(
        &folder,
        "state.yaml",
        stream(&[quota("team", 2), service("team", "chat", 6), isvc("team", "7b")]),
    );
    let in_team = ["--state", &state, "--allow-undecided", "-n", "team", "-"];
    let (code, report) = check(&in_team, stream(&[service("", "chat", 5), isvc("", "7b")]));
    assert_eq!(code, 0);
    assert_eq!(report["results"][0]["operation"], "UPDATE");
    assert_eq!(report["results"][0]["namespace"], "team");
    assert_eq!(
        findings(&check(&in_team, stream(&[service("", "chat", 5), service("", "chat", 6)])).1),
        ["chat: gpu-quota"]
    );

    let scale = review(&service("team", "chat", 7), Some(&service("team", "chat", 6)))
        .with(json!({"request": {"subResource": "scale"}}));
    let (code, report) = check(&in_team, serde_json::to_string_pretty(&scale).unwrap());
    assert_eq!(code, 1);
    assert_eq!(report["results"][0]["findings"][0]["path"], "spec.replicas");
}

#[test]
fn rules_see_the_user_crd_defaults_and_any_kind() {
    let folder = tempfile::tempdir().unwrap();
    let rules = json!([
        {"id": "defaulted", "match": {"resources": ["inferenceservices.inference.llmkube.dev"]}, "cel": "object.spec.priority == 'normal' && object.spec.replicas == 1"},
        {"id": "ops", "match": {"resources": ["networkpolicies.networking.k8s.io", "mice.example.com"]}, "cel": "request.userInfo.username == 'bob' && 'ops' in request.userInfo.groups"},
    ]);
    let config = write(&folder, "config.yaml", json!({"rules": rules}).to_string());
    let crd =
        admitd_testkit::crds::crd("example.com/v1", "Mouse", false).with_spec(json!({"names": {"plural": "mice"}}));
    let objects = stream(&[
        crd,
        service("team", "chat", 1).with_spec(json!({"replicas": null})),
        named("networking.k8s.io/v1", "NetworkPolicy", "team", "n"),
        named("example.com/v1", "Mouse", "team", "m"),
        named("apps/v1", "Deployment", "team", "unread"),
    ]);
    assert_eq!(
        findings(&check(&["--config", &config, "-"], &objects).1),
        ["n: ops", "m: ops"]
    );
    let passed = admitd(
        &["check", "--config", &config, "--as=bob", "--as-group=ops", "-"],
        &objects,
    )
    .ok();
    assert_eq!(passed, "5 checked: 0 denied, 5 admitted (0 patched, 0 with warnings)\n");
}

#[test]
fn against_a_cluster_it_reads_what_is_there_and_applies_as_kubectl_does() {
    let plane = admitd_testkit::ControlPlane::start();
    let chat = service("team", "chat", 1).with_spec(json!({"replicas": null}));
    plane.kubectl(&["apply", "-f", "-"], chat.to_string()).ok();
    plane.patch(&chat, json!({"spec": {"replicas": 4}})).ok();
    plane.create_all([
        &quota("team", 6),
        &secret("team", "c", json!({})).annotated("opendatahub.io/connection-type-protocol", "oci"),
    ]);

    let folder = tempfile::tempdir().unwrap();
    let file = write(
        &folder,
        "new.yaml",
        stream(&[
            chat.with_spec(json!({"resources": {"gpu": 2}})),
            isvc("team", "a").annotated("opendatahub.io/connections", "c"),
        ]),
    );
    let kubeconfig = format!("--kubeconfig={}", plane.kubeconfig("admitd").display());
    let report = json(&admitd_on(&plane, &["check", "--cluster", &kubeconfig, "-o", "json", &file]).stdout);
    assert_has(
        report["results"][0]["findings"][0]["message"].as_str().unwrap(),
        &["chat needs 8 GPUs"],
    );
    assert_eq!(report["results"][1]["patchedBy"], json!(["connections"]));
    assert_only_read(&plane);
}
