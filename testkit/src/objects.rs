//! Small valid objects to build tests from.

use jiff::Timestamp;
use serde_json::{Value, json};

pub const LLMKUBE: &str = "inference.llmkube.dev/v1alpha1";

/// Changing an object in passing.
pub trait With: Sized {
    /// The object with `patch` merged in.
    fn with(&self, patch: Value) -> Value;

    fn with_spec(&self, spec: Value) -> Value {
        self.with(json!({"spec": spec}))
    }

    fn labelled(&self, key: &str, value: &str) -> Value {
        self.with(json!({"metadata": {"labels": {key: value}}}))
    }

    fn annotated(&self, key: &str, value: &str) -> Value {
        self.with(json!({"metadata": {"annotations": {key: value}}}))
    }
}

impl With for Value {
    fn with(&self, patch: Value) -> Value {
        let mut object = self.clone();
        json_patch::merge(&mut object, &patch);
        object
    }
}

/// An object with nothing but a type and a name. An empty `namespace` is none.
pub fn named(api_version: &str, kind: &str, namespace: &str, name: &str) -> Value {
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    if !namespace.is_empty() {
        object["metadata"]["namespace"] = namespace.into();
    }
    object
}

pub fn namespace(name: &str) -> Value {
    named("v1", "Namespace", "", name)
}

pub fn config_map(namespace: &str, name: &str, data: Value) -> Value {
    named("v1", "ConfigMap", namespace, name).with(json!({"data": data}))
}

pub fn secret(namespace: &str, name: &str, data: Value) -> Value {
    named("v1", "Secret", namespace, name).with(json!({"stringData": data}))
}

pub fn pod(namespace: &str, name: &str) -> Value {
    named("v1", "Pod", namespace, name).with_spec(json!({"containers": [{"name": "main", "image": "example"}]}))
}

/// The spec of a Pod with this many of NVIDIA's GPUs.
pub fn gpu_pod_spec(gpus: u32) -> Value {
    let resources = json!({"limits": {"nvidia.com/gpu": gpus.to_string()}});
    json!({"containers": [{"name": "main", "image": "example", "resources": resources}]})
}

pub fn gpu_pod(namespace: &str, name: &str, gpus: u32) -> Value {
    pod(namespace, name).with_spec(gpu_pod_spec(gpus))
}

/// What a Pod from [`gpu_pod_spec`] has.
pub fn gpus_of(pod: &Value) -> u64 {
    let gpus = pod["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"].as_str();
    gpus.map_or(0, |gpus| gpus.parse().unwrap())
}

/// A Deployment of one GPU for each replica.
pub fn deployment(namespace: &str, name: &str, replicas: u32) -> Value {
    let labels = json!({"app": name});
    named("apps/v1", "Deployment", namespace, name).with_spec(json!({
        "replicas": replicas,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": gpu_pod_spec(1)},
    }))
}

/// `object`, with the stored `owner` as its controller.
pub fn owned_by(object: &Value, owner: &Value) -> Value {
    let reference = json!({
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"],
        "controller": true,
    });
    object.with(json!({"metadata": {"ownerReferences": [reference]}}))
}

pub fn ray_pod(namespace: &str, name: &str) -> Value {
    let container =
        json!({"name": "kserve-container", "image": "vllm", "env": [{"name": "RAY_USE_TLS", "value": "1"}]});
    pod(namespace, name)
        .labelled("serving.kserve.io/inferenceservice", "chat")
        .with_spec(json!({"containers": [container]}))
}

/// A KServe InferenceService without GPUs.
pub fn isvc(namespace: &str, name: &str) -> Value {
    named("serving.kserve.io/v1beta1", "InferenceService", namespace, name)
        .with_spec(json!({"predictor": {"model": {"modelFormat": {"name": "vLLM"}}}}))
}

pub fn llm_isvc(namespace: &str, name: &str) -> Value {
    named("serving.kserve.io/v1alpha2", "LLMInferenceService", namespace, name)
        .with_spec(json!({"model": {"uri": "hf://a/b"}}))
}

pub fn runtime(namespace: &str, name: &str) -> Value {
    named("serving.kserve.io/v1alpha1", "ServingRuntime", namespace, name)
        .with_spec(json!({"containers": [{"name": "kserve-container", "image": "vllm"}]}))
}

/// An LLMKube InferenceService of one GPU for each replica, with the Model `model`.
pub fn service(namespace: &str, name: &str, replicas: u32) -> Value {
    named(LLMKUBE, "InferenceService", namespace, name)
        .with_spec(json!({"modelRef": "model", "replicas": replicas, "resources": {"gpu": 1}}))
}

pub fn model(namespace: &str, name: &str, gpus: u32) -> Value {
    named(LLMKUBE, "Model", namespace, name)
        .with_spec(json!({"source": "https://example.com/m.gguf", "hardware": {"gpu": {"count": gpus}}}))
}

/// A GPUQuota over the namespace that it is in.
pub fn quota(namespace: &str, gpus: u32) -> Value {
    named(LLMKUBE, "GPUQuota", namespace, "quota").with_spec(json!({"namespaceRef": namespace, "gpuCount": gpus}))
}

pub fn cluster_quota(name: &str, spec: Value) -> Value {
    named("admitd.dev/v1alpha1", "ClusterGPUQuota", "", name).with_spec(spec)
}

/// The name of an AppliedGPUQuota.
pub fn applied_quota(namespace: &str, name: &str) -> Value {
    named("admitd.dev/v1alpha1", "AppliedGPUQuota", namespace, name)
}

/// A config under which every kind counts, and the Nodes' label `product` tells `h100` from `l4`.
pub fn with_two_models() -> Value {
    let model = |name: &str, memory: &str| json!({"nodeLabels": {"product": name}, "memory": memory});
    let models = json!({"h100": model("h100", "80Gi"), "l4": model("l4", "24Gi")});
    json!({"policies": {"gpu-quota": {"models": models}}})
}

/// A DiscoveredCluster that is flagged for import.
pub fn discovered_cluster(namespace: &str, name: &str, r#type: &str) -> Value {
    named(
        "discovery.open-cluster-management.io/v1",
        "DiscoveredCluster",
        namespace,
        name,
    )
    .with_spec(json!({
        "name": name, "displayName": name, "type": r#type, "apiUrl": "https://api.example.com:6443",
        "isManagedCluster": false, "importAsManagedCluster": true,
    }))
}

/// The review that creates `object`, or updates `old` to it.
pub fn review(object: &Value, old: Option<&Value>) -> Value {
    let api_version = object["apiVersion"].as_str().unwrap();
    let kind = object["kind"].as_str().unwrap();
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    json!({
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "request": {
            "uid": "705ab4f5-6393-11e8-b7cc-42010a800002",
            "kind": {"group": group, "version": version, "kind": kind},
            "resource": {"group": group, "version": version, "resource": plural(kind)},
            "name": object["metadata"]["name"].as_str().unwrap_or_default(),
            "namespace": object["metadata"]["namespace"].as_str().unwrap_or_default(),
            "operation": if old.is_some() { "UPDATE" } else { "CREATE" },
            "userInfo": {"username": "alice", "groups": ["tenants"]},
            "object": object,
            "oldObject": old,
        },
    })
}

/// The status of a Pod that was bound at `from`, and that has finished if there is a `to`.
pub fn ran(from: Timestamp, to: Option<Timestamp>) -> Value {
    let scheduled = json!({"type": "PodScheduled", "status": "True", "lastTransitionTime": from});
    let mut status = json!({"phase": "Running", "conditions": [scheduled]});
    if let Some(to) = to {
        let state = json!({"terminated": {"exitCode": 0, "startedAt": from, "finishedAt": to}});
        status["phase"] = "Succeeded".into();
        status["containerStatuses"] = json!([{"name": "main", "image": "example", "imageID": "", "ready": false, "restartCount": 0, "state": state}]);
    }
    json!({"status": status})
}

/// So many seconds ago, in whole seconds as the API server keeps them.
pub fn ago(seconds: i64) -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second() - seconds).unwrap()
}

pub fn gpu_usage(month: &str, namespace: &str) -> Value {
    named("admitd.dev/v1alpha1", "GPUUsage", "", &format!("{month}.{namespace}"))
}

/// The record of a past month, in which each of `workloads` held one H100 for `seconds` on each of 28 days.
pub fn past_usage(month: &str, namespace: &str, workloads: usize, seconds: usize) -> Value {
    let days = vec![seconds.to_string(); 28].join(",");
    let workload = |index| {
        let name = format!("deployments.apps/web-{index}");
        json!({"workload": name, "model": "h100", "hourlyCost": 2.95, "gpuSeconds": days})
    };
    let workloads: Vec<_> = (0..workloads).map(workload).collect();
    let spec = json!({
        "format": 1,
        "namespace": namespace,
        "month": month,
        "through": format!("{month}-28T23:59:59Z"),
        "currency": "USD",
        "groups": [{"quotas": ["company", "unit"], "labels": {"cost-center": "cc-1"}, "workloads": workloads}],
    });
    let record = gpu_usage(month, namespace).with_spec(spec);
    record.labelled("admitd.dev/month", &month.replace('-', ""))
}

/// The plural of a kind, by the rules of English.
pub fn plural(kind: &str) -> String {
    let kind = kind.to_lowercase();
    if kind == "weightsandbiases" {
        return kind;
    }
    if let Some(stem) = kind.strip_suffix('y')
        && !stem.ends_with('a')
    {
        return format!("{stem}ies");
    }
    if kind.ends_with('s') {
        return format!("{kind}es");
    }
    format!("{kind}s")
}

/// A Job of Pods with one GPU each, which fails with its first failed Pod.
pub fn job(namespace: &str, name: &str, pods: u32) -> Value {
    let spec = gpu_pod_spec(1).with(json!({"restartPolicy": "Never"}));
    named("batch/v1", "Job", namespace, name)
        .with_spec(json!({"parallelism": pods, "backoffLimit": 0, "template": {"spec": spec}}))
}

pub fn preemptible(workload: &Value) -> Value {
    workload.labelled("admitd.dev/preemptible", "true")
}
