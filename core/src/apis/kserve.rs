//! KServe's and Open Data Hub's resources, as far as several policies share them.

use serde::Deserialize;

use crate::k8s::resource::Resource;

const GROUP: &str = "serving.kserve.io";
const LLM_VERSIONS: &[&str] = &["v1alpha2", "v1alpha1"];

/// KServe's InferenceServices. LLMKube has a kind of the same name.
pub const ISVCS: Resource = Resource::custom(GROUP, "inferenceservices", "InferenceService", &["v1beta1"]);
/// LLMInferenceServices.
pub const LLMS: Resource = Resource::custom(GROUP, "llminferenceservices", "LLMInferenceService", LLM_VERSIONS);
/// The presets that LLMInferenceServices build on.
pub const LLM_CONFIGS: Resource = Resource::custom(
    GROUP,
    "llminferenceserviceconfigs",
    "LLMInferenceServiceConfig",
    LLM_VERSIONS,
);
/// InferenceGraphs.
pub const GRAPHS: Resource = Resource::custom(GROUP, "inferencegraphs", "InferenceGraph", &["v1alpha1"]);
/// ServingRuntimes.
pub const RUNTIMES: Resource = Resource::custom(GROUP, "servingruntimes", "ServingRuntime", &["v1alpha1"]);
/// ClusterServingRuntimes.
pub const CLUSTER_RUNTIMES: Resource =
    Resource::custom(GROUP, "clusterservingruntimes", "ClusterServingRuntime", &["v1alpha1"]).cluster_scoped();

/// The label that names the InferenceService of a Pod or a Service.
pub const ISVC_LABEL: &str = "serving.kserve.io/inferenceservice";
/// The container that runs the model.
pub const MODEL_CONTAINER: &str = "kserve-container";
/// The container of a multi-node model's further nodes.
pub const WORKER_CONTAINER: &str = "worker-container";
/// The label that puts a workload into a Kueue queue.
pub const QUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";
/// The annotation that stops a service.
pub const STOP: &str = "serving.kserve.io/stop";

/// The keys under which a predictor gives its model. The first that is present counts, because
/// KServe overwrites `model` with any of the others.
pub const MODEL_KEYS: [&str; 11] = [
    "sklearn",
    "tensorflow",
    "xgboost",
    "pytorch",
    "triton",
    "onnx",
    "huggingface",
    "pmml",
    "lightgbm",
    "paddle",
    "model",
];

/// The name of the Service that KServe makes for a predictor, whose own name may be empty.
pub fn predictor_service(isvc: &str, predictor: &str) -> String {
    if predictor.is_empty() {
        format!("{isvc}-predictor")
    } else {
        format!("{isvc}-{predictor}-predictor")
    }
}

/// An entry of an LLMInferenceService's `spec.baseRefs`.
#[derive(Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct BaseRef {
    /// The name of an LLMInferenceServiceConfig.
    pub name: String,
}

/// The specs that make up an LLMInferenceService, of which later ones win: its configs, then its `own`.
/// `config` looks one up by namespace and name: first in the service's, then in the shared one.
pub fn llm_layers<'a, S, E>(
    own: &'a S,
    base_refs: &[BaseRef],
    [namespace, shared]: [&str; 2],
    config: impl Fn(&str, &str) -> Result<Option<&'a S>, E>,
) -> Result<Vec<&'a S>, E> {
    let mut layers = Vec::new();
    for BaseRef { name } in base_refs {
        if let Some(local) = config(namespace, name)? {
            layers.push(local);
        } else if let Some(common) = config(shared, name)? {
            layers.push(common);
        }
    }
    layers.push(own);
    Ok(layers)
}
