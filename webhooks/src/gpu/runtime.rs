//! KServe's serving runtimes, and the GPUs of a model that spans several nodes.

use serde::Deserialize;

use super::pod::{Container, Resources};
use super::{Tariff, count};
use crate::kserve::{CLUSTER_RUNTIMES, RUNTIMES, WORKER_CONTAINER};
use crate::object::{DecodeError, Object};
use crate::resource::Resource;
use crate::store::Projection;

/// A ServingRuntime.
#[derive(Debug, PartialEq, Eq)]
pub struct LocalRuntime(pub(super) Runtime);

/// A ClusterServingRuntime.
#[derive(Debug, PartialEq, Eq)]
pub struct ClusterRuntime(pub(super) Runtime);

impl Projection for LocalRuntime {
    const RESOURCE: Resource = RUNTIMES;

    fn project(object: &Object) -> Result<Self, DecodeError> {
        object.spec().map(Self)
    }
}

impl Projection for ClusterRuntime {
    const RESOURCE: Resource = CLUSTER_RUNTIMES;

    fn project(object: &Object) -> Result<Self, DecodeError> {
        object.spec().map(Self)
    }
}

#[derive(Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Runtime {
    pub containers: Vec<Container>,
    disabled: bool,
    supported_model_formats: Vec<Format>,
    worker_spec: Option<Workers>,
    annotations: Annotations,
}

#[derive(Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Format {
    name: String,
    auto_select: bool,
}

#[derive(Debug, Default, PartialEq, Eq, Deserialize)]
struct Annotations {
    #[serde(rename = "multinode/executor-backend")]
    executor: Option<String>,
}

/// The `workerSpec` of a predictor or a runtime.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Workers {
    containers: Vec<Container>,
    tensor_parallel_size: Option<i64>,
    pipeline_parallel_size: Option<i64>,
}

impl Runtime {
    /// Whether KServe might choose it for a model that names no runtime.
    pub fn may_serve(&self, format: &str, multi_node: bool) -> bool {
        !self.disabled
            && self.worker_spec.is_some() == multi_node
            && self.supported_model_formats.iter().any(|supported| supported.auto_select && supported.name == format)
    }

    /// The whole devices of the head, which has the resources `head`, and all its workers.
    pub fn multi_node_gpus(&self, head: &Resources, workers: &Workers, tariff: &Tariff) -> u64 {
        let defaults = self.worker_spec.as_ref();
        let size = |of: fn(&Workers) -> Option<i64>| of(workers).or(defaults.and_then(of)).map_or(1, count).max(1);
        let needed = size(|w| w.tensor_parallel_size).saturating_mul(size(|w| w.pipeline_parallel_size));

        let base = defaults.and_then(|spec| spec.containers.iter().find(|c| c.name == WORKER_CONTAINER));
        let mut worker = base.map(|container| container.resources.clone()).unwrap_or_default();
        if let Some(own) = workers.containers.first() {
            worker.overlay(&own.resources);
        }
        match (head.requested_gpus(tariff), worker.requested_gpus(tariff)) {
            _ if self.annotations.executor.as_deref() == Some("mp") => needed,
            (0, _) => needed,
            (head, 0) => head.max(needed),
            (head, worker) if head.max(worker) >= needed => needed,
            (head, worker) => needed.max(head.saturating_add(worker.saturating_mul(needed.div_ceil(worker) - 1))),
        }
    }
}
