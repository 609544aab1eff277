//! Sample LLMInferenceServiceConfigs, for the console to start a user off with.

use admitd_core::apis::kserve::LLM_CONFIGS;
use http::StatusCode;
use serde_json::{Value, json};

use super::error::HttpError;

/// Marks a sample in which prefill and decode run in different Pods.
const DISAGGREGATED: &str = "-pd";

/// The YAML of a sample.
pub fn yaml(sample_type: &str, topology: &str) -> Result<String, HttpError> {
    if sample_type.is_empty() {
        return Err(HttpError::new(StatusCode::BAD_REQUEST, "the parameter type is needed"));
    }
    let mut name = sample_type.to_owned();
    if sample_type == "router" && topology.ends_with(DISAGGREGATED) {
        name.push_str(DISAGGREGATED);
    }
    let Some(spec) = spec(&name) else {
        return Err(HttpError::new(StatusCode::NOT_FOUND, "there is no sample of this type"));
    };
    let config = json!({
        "apiVersion": LLM_CONFIGS.api_version(),
        "kind": LLM_CONFIGS.kind,
        "metadata": {"name": name},
        "spec": spec,
    });
    serde_saphyr::to_string(&config)
        .map_err(|_| HttpError::new(StatusCode::INTERNAL_SERVER_ERROR, "the sample cannot be written"))
}

fn spec(name: &str) -> Option<Value> {
    match name {
        "router" => Some(router()),
        "router-pd" => Some(disaggregated_router()),
        "workload-single-node" => Some(single_node()),
        "workload-single-node-pd" => Some(with_prefill(single_node())),
        "workload-multi-node-data-parallel" => Some(data_parallel()),
        "workload-multi-node-data-parallel-pd" => Some(with_prefill(data_parallel())),
        _ => None,
    }
}

fn single_node() -> Value {
    json!({"replicas": 1, "template": pod("1")})
}

fn data_parallel() -> Value {
    json!({
        "replicas": 1,
        "parallelism": {"data": 16, "dataLocal": 8, "expert": true},
        "template": pod("8"),
        "worker": pod("8"),
    })
}

fn pod(gpus: &str) -> Value {
    json!({"containers": [{"name": "main", "resources": {"limits": {"nvidia.com/gpu": gpus}}}]})
}

fn with_prefill(mut workload: Value) -> Value {
    workload["prefill"] = workload.clone();
    workload
}

fn router() -> Value {
    endpoint_picker(
        &["single-profile-handler", "queue-scorer", "max-score-picker"],
        &[scheduling_profile("default", &["queue-scorer", "max-score-picker"])],
    )
}

fn disaggregated_router() -> Value {
    endpoint_picker(
        &[
            "prefill-header-handler",
            "pd-profile-handler",
            "prefill-filter",
            "decode-filter",
            "queue-scorer",
            "max-score-picker",
        ],
        &[
            scheduling_profile("prefill", &["prefill-filter", "queue-scorer", "max-score-picker"]),
            scheduling_profile("decode", &["decode-filter", "queue-scorer", "max-score-picker"]),
        ],
    )
}

fn scheduling_profile(name: &str, plugins: &[&str]) -> Value {
    let plugins: Vec<_> = plugins.iter().map(|plugin| json!({"pluginRef": plugin})).collect();
    json!({"name": name, "plugins": plugins})
}

fn endpoint_picker(plugins: &[&str], profiles: &[Value]) -> Value {
    let plugins: Vec<_> = plugins.iter().map(|plugin| json!({"type": plugin})).collect();
    let config = json!({
        "apiVersion": "inference.networking.x-k8s.io/v1alpha1",
        "kind": "EndpointPickerConfig",
        "plugins": plugins,
        "schedulingProfiles": profiles,
    });
    json!({"router": {"gateway": {}, "route": {}, "scheduler": {"config": {"inline": config}}}})
}
