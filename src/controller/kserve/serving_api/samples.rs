//! Sample LLMInferenceServiceConfigs, for the console to start a user off with.

use admitd_webhooks::apis::kserve::LLM_CONFIGS;
use http::StatusCode;
use serde_json::{Value, json};

use super::error::Refusal;

fn pod(gpus: &str) -> Value {
    json!({"containers": [{"name": "main", "resources": {"limits": {"nvidia.com/gpu": gpus}}}]})
}

/// The endpoint picker, which with `split` sends a request's prefill and decode to different Pods.
fn router(split: bool) -> Value {
    let profile = |name: &str, plugins: &[&str]| json!({"name": name, "plugins": plugins.iter().map(|plugin| json!({"pluginRef": plugin})).collect::<Value>()});
    let (own, profiles): (&[&str], _) = match split {
        true => (
            &[
                "prefill-header-handler",
                "pd-profile-handler",
                "prefill-filter",
                "decode-filter",
            ],
            ["prefill", "decode"]
                .map(|role| profile(role, &[&format!("{role}-filter"), "queue-scorer", "max-score-picker"]))
                .to_vec(),
        ),
        false => (
            &["single-profile-handler"],
            vec![profile("default", &["queue-scorer", "max-score-picker"])],
        ),
    };
    let plugins: Value = own
        .iter()
        .chain(&["queue-scorer", "max-score-picker"])
        .map(|plugin| json!({"type": plugin}))
        .collect();
    let picker = json!({"apiVersion": "inference.networking.x-k8s.io/v1alpha1", "kind": "EndpointPickerConfig", "plugins": plugins, "schedulingProfiles": profiles});
    json!({"router": {"gateway": {}, "route": {}, "scheduler": {"config": {"inline": picker}}}})
}

/// The YAML of a sample.
pub fn of(kind: &str, topology: &str) -> Result<String, Refusal> {
    let base = kind.strip_suffix("-pd").unwrap_or(kind);
    let split = base != kind || (base == "router" && topology.ends_with("-pd"));
    let mut spec = match base {
        _ if kind.is_empty() => return Err(Refusal(StatusCode::BAD_REQUEST, "the parameter type is needed")),
        "router" => router(split),
        "workload-single-node" => json!({"replicas": 1, "template": pod("1")}),
        "workload-multi-node-data-parallel" => {
            json!({"replicas": 1, "parallelism": {"data": 16, "dataLocal": 8, "expert": true}, "template": pod("8"), "worker": pod("8")})
        }
        _ => return Err(Refusal(StatusCode::NOT_FOUND, "there is no sample of this type")),
    };
    if split && base != "router" {
        spec["prefill"] = spec.clone();
    }
    let name = format!("{base}{}", if split { "-pd" } else { "" });
    let config = json!({"apiVersion": LLM_CONFIGS.api_version(), "kind": LLM_CONFIGS.kind, "metadata": {"name": name}, "spec": spec});
    serde_saphyr::to_string(&config)
        .map_err(|_| Refusal(StatusCode::INTERNAL_SERVER_ERROR, "the sample cannot be written"))
}
