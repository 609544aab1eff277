//! What KServe and LLMKube do around their services.

use admitd_testkit::ControlPlane;
use admitd_testkit::objects::*;
use serde_json::{Value, json};

use crate::{admitd_on, assert_has, guarded, write};

/// A client with the rights of an admin and the name of KServe's controller.
fn kserve_controller(plane: &ControlPlane) -> admitd_testkit::Api {
    let account = named("v1", "ServiceAccount", "default", "kserve");
    let binding = named("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "", "kserve").with(json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": "kserve"}],
    }));
    plane.create_all([&account, &binding]);
    plane.client(plane.kubectl(&["create", "token", "kserve"], "").ok().trim())
}

fn gpus(count: u32) -> Value {
    json!({"limits": {"nvidia.com/gpu": count.to_string()}})
}

#[test]
fn kserves_probe_passes_a_full_quota_and_a_users_dry_run_does_not() {
    let (plane, mut admitd) = guarded(json!({}));
    let template = json!({"containers": [{"name": "main", "resources": gpus(8)}]});
    let chat = llm_isvc("team", "chat").with_spec(json!({"template": template}));
    let limit = quota("team", 8).with_spec(json!({"minPriority": "high"}));
    plane.create_all([&limit, &chat.labelled("admitd.dev/priority", "high")]);
    plane.until(&limit, |quota| quota["status"]["usedGPUCount"] == 8);

    let probe = chat.with(json!({"metadata": {"name": null, "generateName": "chat-validation-"}}));
    let controller = kserve_controller(&plane);
    controller.until_admitted(&probe);
    controller.create(&probe).denied("is 8; 8 are used");
    let by_user = plane.kubectl(&["create", "--dry-run=server", "-f", "-"], probe.to_string());
    assert_has(
        &by_user.stderr,
        &["is 8; 8 are used", "minPriority of GPUQuota team/quota is high"],
    );

    // The API server does not even ask.
    admitd.stop();
    controller.dry_run(&probe).ok();
    assert_has(plane.dry_run(&probe).message(), &["failed calling webhook"]);
}

#[test]
fn a_model_can_go_right_after_its_service_or_while_admitd_is_down_but_not_from_under_it() {
    let (plane, mut admitd) = guarded(json!({}));
    let weights = model("team", "model", 2);
    let chat = service("team", "chat", 1);
    plane.create(&quota("team", 8)).ok();
    for _ in 0..10 {
        plane.create_all([&weights, &chat]);
        admitd.until_metric("llmkube_gpuquota_used_gpu_count", &[], |used| used == 2.0);
        plane
            .delete(&weights)
            .denied("metadata.name: the Model is in use by chat");
        plane.delete(&chat).ok();
        plane.delete(&weights).ok();
        admitd.until_metric("llmkube_gpuquota_used_gpu_count", &[], |used| used == 0.0);
    }
    plane.create_all([&weights, &chat]);
    admitd.stop();
    plane.delete(&weights).ok();
}

#[test]
fn usage_follows_the_deployment_mode_in_kserves_config_map_and_in_the_status() {
    let (plane, _admitd) = guarded(json!({}));
    let predictor = json!({"maxReplicas": 2, "canaryTrafficPercent": 10, "model": {"resources": gpus(1)}});
    let chat = isvc("team", "chat").with_spec(json!({"predictor": predictor}));
    let limit = quota("team", 8);
    plane.create_all([&namespace("kserve"), &limit, &chat]);
    plane.until(&limit, |quota| quota["status"]["usedGPUCount"] == 2);

    let config = config_map(
        "kserve",
        "inferenceservice-config",
        json!({"deploy": r#"{"defaultDeploymentMode":"Knative"}"#}),
    );
    plane.create(&config).ok();
    plane.until(&limit, |quota| quota["status"]["usedGPUCount"] == 4);
    plane
        .patch_at(&chat, "status", json!({"status": {"deploymentMode": "Knative"}}))
        .ok();
    plane.delete(&config).ok();

    let unbounded = json!({"spec": {"predictor": {"maxReplicas": null, "canaryTrafficPercent": null}}});
    plane
        .patch(&chat, unbounded.clone())
        .denied("spec.predictor.maxReplicas");
    let folder = tempfile::tempdir().unwrap();
    let manifest = write(&folder, "chat.json", chat.with(unbounded).to_string());
    assert_has(
        &admitd_on(&plane, &["check", "--cluster", &manifest]).stdout,
        &["spec.predictor.maxReplicas"],
    );
}
