//! The catalogue of serving runtimes: `admitd print runtimes`, and the chart's `runtimes`.

mod worker;

use admitd_testkit::objects::*;
use admitd_testkit::{ControlPlane, crds};
use serde_json::{Value, json};

use crate::operations::chart::helm_offline;
use crate::{admitd, assert_has, write, yaml_documents};

const KINDS: [&str; 3] = ["Template", "ServingRuntime", "ClusterServingRuntime"];

fn print(arguments: &[&str]) -> String {
    admitd(&[&["print", "runtimes"], arguments].concat(), "").ok()
}

fn printed(arguments: &[&str]) -> Vec<Value> {
    yaml_documents(&print(arguments))
}

fn short_names() -> Vec<String> {
    printed(&["--by-name"])[0]
        .as_object()
        .unwrap()
        .keys()
        .cloned()
        .collect()
}

/// Without the annotations that keep them at an uninstall.
fn rendered_by_chart(runtimes: Value) -> Vec<Value> {
    let mut objects = yaml_documents(&helm_offline(&json!({"runtimes": runtimes})).ok());
    objects.retain(|object| KINDS.iter().any(|kind| object["kind"] == *kind));
    objects.sort_by_key(|object| object["metadata"]["name"].to_string());
    let kept = json!({"helm.sh/resource-policy": null, "argocd.argoproj.io/sync-options": null});
    let as_printed = |object: &Value| object.with(json!({"metadata": {"annotations": kept}}));
    objects.iter().map(as_printed).collect()
}

#[test]
fn the_api_server_accepts_every_runtime_as_every_kind() {
    let plane = ControlPlane::start();
    let templates = crds::crd("template.openshift.io/v1", "Template", false);
    plane.install_crd(&templates);
    for kind in KINDS {
        let manifests = print(&["--as", &kind.to_lowercase()]);
        let created = plane
            .kubectl(
                &["create", "--namespace=team", "--validate=strict", "-f", "-"],
                manifests,
            )
            .ok();
        let prefix = format!("{}.", kind.to_lowercase());
        assert_eq!(
            created.lines().filter(|line| line.starts_with(&prefix)).count(),
            15,
            "{created}"
        );
    }
}

#[test]
fn a_template_has_what_dashboards_read() {
    let template = printed(&["vllm-rocm", "--as=template"]).remove(0);
    let metadata = &template["metadata"];
    assert_eq!(
        metadata["labels"],
        json!({"opendatahub.io/dashboard": "true", "opendatahub.io/ootb": "true"})
    );
    assert_eq!(
        metadata["annotations"]["opendatahub.io/model-type"],
        r#"["generative"]"#
    );
    assert_eq!(template["objects"], json!(printed(&["vllm-rocm"])));

    let runtime = &template["objects"][0];
    assert_eq!(runtime["metadata"]["name"], "vllm-rocm-runtime");
    assert_eq!(
        runtime["metadata"]["annotations"]["opendatahub.io/recommended-accelerators"],
        r#"["amd.com/gpu"]"#
    );
    assert_eq!(
        runtime["spec"]["annotations"],
        json!({"opendatahub.io/kserve-runtime": "vllm", "prometheus.io/port": "8080", "prometheus.io/path": "/metrics"})
    );
}

#[test]
fn an_image_replaces_that_of_one_runtime_and_its_workers() {
    let runtimes = printed(&[
        "vllm-multinode",
        "kserve-ovms",
        "ovms",
        "--image=vllm-multinode=example.com/vllm:1",
    ]);
    assert_eq!(runtimes.len(), 2);
    assert_eq!(runtimes[0]["spec"]["containers"][0]["image"], "example.com/vllm:1");
    assert_eq!(
        runtimes[0]["spec"]["workerSpec"]["containers"][0]["image"],
        "example.com/vllm:1"
    );
    assert_eq!(runtimes[1], printed(&["ovms"])[0]);
}

#[test]
fn a_wrong_name_or_image_is_an_error() {
    for (argument, message) in [
        ("vllm-cdua", r#"unknown runtime "vllm-cdua"; choose from autogluon, "#),
        ("--image=tgis=example.com/tgis", r#"unknown runtime "tgis""#),
        ("--image=example.com/vllm", "give a runtime and its image"),
        ("--image=ovms=", "give an image"),
    ] {
        let output = admitd(&["print", "runtimes", "ovms", argument], "");
        assert_eq!(output.code, Some(2));
        assert_eq!(output.stdout, "");
        assert_has(&output.stderr, &[message]);
    }
    for runtimes in [
        json!({"install": ["tgis"]}),
        json!({"images": {"tgis": "example.com/tgis"}}),
    ] {
        let output = helm_offline(&json!({"runtimes": runtimes}));
        assert_has(&output.stderr, &[r#"unknown runtime "tgis"; choose from autogluon, "#]);
    }
}

#[test]
fn the_chart_installs_what_is_printed() {
    for kind in KINDS {
        let images = json!({"vllm-multinode": "example.com/vllm:1"});
        let values = json!({"install": short_names(), "kind": kind, "namespace": "models", "images": images});
        let rendered = rendered_by_chart(values);

        let mut expected = printed(&[
            "--as",
            &kind.to_lowercase(),
            "--image=vllm-multinode=example.com/vllm:1",
        ]);
        expected.sort_by_key(|object| object["metadata"]["name"].to_string());
        if kind != "ClusterServingRuntime" {
            for object in &mut expected {
                object["metadata"]["namespace"] = "models".into();
            }
        }
        assert_eq!(rendered, expected);
        assert_has(
            &json!(rendered).to_string(),
            &["--served-model-name={{.Name}}", "{{.Labels.modelClass}}"],
        );
    }
}

#[test]
fn the_chart_installs_only_the_chosen_runtimes() {
    assert_eq!(rendered_by_chart(json!({})), [Value::Null; 0]);
    assert_eq!(rendered_by_chart(Value::Null), [Value::Null; 0]);
    assert_eq!(
        rendered_by_chart(json!({"install": ["ovms"]})),
        printed(&["ovms", "--as=clusterservingruntime"])
    );
}

#[test]
fn a_multi_node_service_is_charged_for_all_its_nodes() {
    let folder = tempfile::tempdir().unwrap();
    write(&folder, "runtimes.yaml", print(&["--as=clusterservingruntime"]));
    write(&folder, "namespace.json", namespace("team").to_string());
    write(&folder, "quota.json", quota("team", 1).to_string());
    let state = folder.path().to_str().unwrap();

    let sizes = json!({"pipelineParallelSize": 3, "tensorParallelSize": 4});
    // Under Ray, a head that asks for 16 would be charged 16.
    let greedy = json!({"runtime": "vllm-multinode-runtime", "resources": {"requests": {"nvidia.com/gpu": "16"}}});
    for (model, workers, gpus) in [
        (json!({"runtime": "vllm-multinode-runtime"}), json!({}), 2),
        (json!({}), json!({"tensorParallelSize": 4}), 8),
        (greedy, sizes, 12),
    ] {
        let predictor = json!({"minReplicas": 1, "maxReplicas": 1, "model": model, "workerSpec": workers});
        let service = isvc("team", "big").annotated("serving.kserve.io/deploymentMode", "Standard");
        let service = service.with_spec(json!({"predictor": predictor}));
        let output = admitd(&["check", "--state", state, "-"], service.to_string());
        assert_eq!(output.code, Some(1), "{output:?}");
        assert_has(&output.stdout, &["[gpu-quota]", &format!("big needs {gpus} GPUs")]);
    }
}

#[test]
fn the_manual_has_every_runtime() {
    let page = std::fs::read_to_string("docs/runtimes.md").unwrap();
    for name in short_names() {
        assert!(
            page.contains(&format!("`{name}`")),
            "docs/runtimes.md does not have {name}"
        );
    }
}
