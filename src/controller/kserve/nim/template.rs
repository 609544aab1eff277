//! The OpenShift Template from which the console makes a NIM runtime.

use serde_json::{Value, json};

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
    let key = json!({"name": "NGC_API_KEY", "valueFrom": {"secretKeyRef": {"name": "nvidia-nim-secrets", "key": "NGC_API_KEY"}}});
    let env: Value = [json!({"name": "NIM_CACHE_PATH", "value": MODEL_CACHE})]
        .into_iter()
        .chain((!is_air_gapped).then_some(key))
        .collect();
    // The console adds the volume `shm`.
    let mounts = [("shm", "/dev/shm"), ("nim-pvc", MODEL_CACHE)]
        .into_iter()
        .chain(SCRATCH);
    let claim = json!({"name": "nim-pvc", "persistentVolumeClaim": {"claimName": "nim-pvc"}});
    let volumes: Value = [claim]
        .into_iter()
        .chain(SCRATCH.map(|(name, _)| json!({"name": name, "emptyDir": {}})))
        .collect();
    let container = json!({
        "name": "kserve-container",
        "image": "",
        "ports": [{"containerPort": 8000, "protocol": "TCP"}],
        "env": env,
        "resources": {
            "requests": {"cpu": "1", "memory": "4Gi", "nvidia.com/gpu": "2"},
            "limits": {"cpu": "2", "memory": "8Gi", "nvidia.com/gpu": "2"},
        },
        "volumeMounts": mounts.map(|(name, path)| json!({"name": name, "mountPath": path})).collect::<Value>(),
    });
    let runtime = json!({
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
            "containers": [container],
            "volumes": volumes,
            "imagePullSecrets": (!is_air_gapped).then(|| json!([{"name": "ngc-secret"}])),
        },
    });
    let annotations =
        json!({"opendatahub.io/apiProtocol": "REST", "opendatahub.io/modelServingSupport": r#"["single"]"#});
    json!({"metadata": {"annotations": annotations}, "objects": [runtime]})
}
