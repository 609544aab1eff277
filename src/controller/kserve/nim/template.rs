//! The OpenShift Template from which the console makes a NIM runtime.

use admitd_core::k8s::resource::Resource;
use serde_json::{Value, json};

pub const TEMPLATES: Resource = Resource::custom("template.openshift.io", "templates", "Template", &["v1"]);

const MODEL_CACHE: &str = "/mnt/models/cache";
/// Where the image writes, beside the model cache.
const SCRATCH: [(&str, &str); 7] = [
    ("root-cache", "/.cache"),
    ("workspace", "/opt/nim/workspace"),
    ("nginx", "/opt/nim/nginx"),
    ("generated-configs", "/opt/nim/generated_configs"),
    ("nim-cache", "/opt/nim/.cache"),
    ("nim-config", "/opt/nim/.config"),
    ("triton", "/opt/nim/.triton"),
];

pub fn content(is_air_gapped: bool) -> Value {
    let annotations = json!({
        "opendatahub.io/apiProtocol": "REST",
        "opendatahub.io/modelServingSupport": r#"["single"]"#,
    });
    json!({"metadata": {"annotations": annotations}, "objects": [serving_runtime(is_air_gapped)]})
}

fn container(is_air_gapped: bool) -> Value {
    let mut env = vec![json!({"name": "NIM_CACHE_PATH", "value": MODEL_CACHE})];
    if !is_air_gapped {
        let secret = json!({"name": "nvidia-nim-secrets", "key": "NGC_API_KEY"});
        env.push(json!({"name": "NGC_API_KEY", "valueFrom": {"secretKeyRef": secret}}));
    }
    let mut mounts = vec![
        // The console adds this volume.
        json!({"name": "shm", "mountPath": "/dev/shm"}),
        json!({"name": "nim-pvc", "mountPath": MODEL_CACHE}),
    ];
    for (name, path) in SCRATCH {
        mounts.push(json!({"name": name, "mountPath": path}));
    }
    json!({
        "name": "kserve-container",
        "image": "",
        "ports": [{"containerPort": 8000, "protocol": "TCP"}],
        "env": env,
        "resources": {
            "requests": {"cpu": "1", "memory": "4Gi", "nvidia.com/gpu": "2"},
            "limits": {"cpu": "2", "memory": "8Gi", "nvidia.com/gpu": "2"},
        },
        "volumeMounts": mounts,
    })
}

fn serving_runtime(is_air_gapped: bool) -> Value {
    let mut volumes = vec![json!({"name": "nim-pvc", "persistentVolumeClaim": {"claimName": "nim-pvc"}})];
    for (name, _path) in SCRATCH {
        volumes.push(json!({"name": name, "emptyDir": {}}));
    }
    let mut runtime = json!({
        "apiVersion": "serving.kserve.io/v1alpha1",
        "kind": "ServingRuntime",
        "metadata": {
            "name": "nvidia-nim-runtime",
            "labels": {"opendatahub.io/dashboard": "true"},
            "annotations": {
                "runtimes.opendatahub.io/nvidia-nim": "true",
                "openshift.io/display-name": "NVIDIA NIM",
                "opendatahub.io/recommended-accelerators": r#"["nvidia.com/gpu"]"#,
            },
        },
        "spec": {
            "annotations": {"prometheus.io/port": "8000", "prometheus.io/path": "/v1/metrics"},
            "multiModel": false,
            "protocolVersions": ["grpc-v2", "v2"],
            "supportedModelFormats": [{"name": "replace-me"}],
            "containers": [container(is_air_gapped)],
            "volumes": volumes,
        },
    });
    if !is_air_gapped {
        runtime["spec"]["imagePullSecrets"] = json!([{"name": "ngc-secret"}]);
    }
    runtime
}
