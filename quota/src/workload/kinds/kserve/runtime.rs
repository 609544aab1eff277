//! KServe's serving runtimes, and the GPUs of a model that spans several nodes.

use admitd_core::apis::kserve::{CLUSTER_RUNTIMES, RUNTIMES, WORKER_CONTAINER};
use admitd_core::k8s::object::{DecodeError, Object};
use admitd_core::k8s::resource::Resource;
use admitd_core::store::{Projection, size};
use serde::Deserialize;

use crate::amount::count;
use crate::requests::container::{Container, Resources};
use crate::requests::hardware::Hardware;
use crate::requests::model::Eligible;
use crate::requests::node_affinity::{Affinity, NodeSelector};
use crate::requests::pod_spec::PodSpec;

/// A ServingRuntime.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct LocalRuntime(pub(super) Runtime);

/// A ClusterServingRuntime.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct ClusterRuntime(pub(super) Runtime);

impl Projection for LocalRuntime {
    const RESOURCE: Resource = RUNTIMES;

    fn size(&self) -> usize {
        size::size_of(self)
    }

    fn project(object: &Object) -> Result<Self, DecodeError> {
        object.spec().map(Self)
    }
}

impl Projection for ClusterRuntime {
    const RESOURCE: Resource = CLUSTER_RUNTIMES;

    fn size(&self) -> usize {
        size::size_of(self)
    }

    fn project(object: &Object) -> Result<Self, DecodeError> {
        object.spec().map(Self)
    }
}

#[derive(Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Runtime {
    containers: Vec<Container>,
    node_selector: NodeSelector,
    affinity: Affinity,
    pub disabled: bool,
    supported_model_formats: Vec<Format>,
    worker_spec: Option<Workers>,
    annotations: Annotations,
}

#[derive(Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Format {
    name: String,
    auto_select: bool,
}

#[derive(Debug, Default, PartialEq, Eq, Hash, Deserialize)]
struct Annotations {
    #[serde(rename = "multinode/executor-backend")]
    executor: Option<String>,
}

/// The `workerSpec` of a predictor or a runtime.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Workers {
    containers: Vec<Container>,
    node_selector: NodeSelector,
    affinity: Affinity,
    tensor_parallel_size: Option<i64>,
    pipeline_parallel_size: Option<i64>,
}

impl Runtime {
    /// The Pod spec that the runtime lays under a component's own.
    pub fn pod(&self) -> PodSpec {
        PodSpec {
            containers: self.containers.clone(),
            node_selector: self.node_selector.clone(),
            affinity: self.affinity.clone(),
            ..PodSpec::default()
        }
    }

    pub fn eligible_for_workers(&self, workers: &Workers, hardware: Hardware) -> Eligible {
        let mut placement = PodSpec::default();
        for spec in self.worker_spec.iter().chain([workers]) {
            placement.node_selector.overlay(&spec.node_selector);
            placement.affinity.overlay(&spec.affinity);
        }
        placement.eligible(hardware)
    }

    /// Whether KServe might choose it for a model that names no runtime.
    pub fn may_serve(&self, format: &str, multi_node: bool) -> bool {
        !self.disabled
            && self.worker_spec.is_some() == multi_node
            && self
                .supported_model_formats
                .iter()
                .any(|supported| supported.auto_select && supported.name == format)
    }

    /// How KServe spreads a model over nodes, given the resources of its head.
    pub fn multi_node_gpus(&self, head: &Resources, workers: &Workers, hardware: Hardware) -> MultiNodeGpus {
        let tensor_size = self.parallel_size(workers, |spec| spec.tensor_parallel_size);
        let pipeline_size = self.parallel_size(workers, |spec| spec.pipeline_parallel_size);
        let needed = tensor_size.saturating_mul(pipeline_size);
        if self.annotations.executor.as_deref() == Some("mp") {
            return MultiNodeGpus {
                group: needed,
                head: tensor_size,
            };
        }
        let head = head.requested_gpus(hardware);
        let worker = self.worker_resources(workers).requested_gpus(hardware);
        if head == 0 {
            MultiNodeGpus {
                group: needed,
                head: worker.clamp(1, needed),
            }
        } else if worker == 0 {
            MultiNodeGpus {
                group: head.max(needed),
                head,
            }
        } else if head.max(worker) >= needed {
            MultiNodeGpus {
                group: needed,
                head: needed,
            }
        } else {
            let on_workers = worker.saturating_mul(needed.div_ceil(worker) - 1);
            MultiNodeGpus {
                group: needed.max(head.saturating_add(on_workers)),
                head,
            }
        }
    }

    fn parallel_size(&self, workers: &Workers, field: fn(&Workers) -> Option<i64>) -> u64 {
        let default = self.worker_spec.as_ref().and_then(field);
        field(workers).or(default).map_or(1, count).max(1)
    }

    pub fn worker_resources(&self, workers: &Workers) -> Resources {
        let mut defaults = self.worker_spec.iter().flat_map(|spec| &spec.containers);
        let default = defaults.find(|container| container.name == WORKER_CONTAINER);
        let mut resources = default.map(|container| container.resources.clone()).unwrap_or_default();
        if let Some(own) = workers.containers.first() {
            resources.overlay(&own.resources);
        }
        resources
    }
}

/// The whole devices of a model that spans nodes.
pub(super) struct MultiNodeGpus {
    /// The GPUs of one head and all the workers.
    pub group: u64,
    /// The GPUs of the head alone.
    pub head: u64,
}
