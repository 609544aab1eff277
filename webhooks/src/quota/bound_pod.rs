//! Pods that have been bound to a Node, finished ones included, and the models of those Nodes.

use std::any::Any;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;

use crate::k8s::core::{NODES, PODS};
use crate::k8s::object::{DecodeError, Labels, Object};
use crate::quota::amount::Amount;
use crate::quota::calendar::Second;
use crate::quota::live_pod::{LivePod, is_finished};
use crate::quota::model::GpuModel;
use crate::quota::owner::OwnerKind;
use crate::quota::rates::Rates;
use crate::view::{Data, Projector, Source};

const UNKNOWN_MODEL: &str = "unknown";

/// What the meter watches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MeterSources {
    pub pods: Source,
    pub nodes: Source,
}

impl MeterSources {
    /// What it makes is never freed.
    pub(super) fn new(rates: &Rates, owner_kinds: &[OwnerKind]) -> Self {
        let pods = PodProjector {
            rates: rates.clone(),
            owner_kinds: owner_kinds.to_vec(),
        };
        let mut nodes = Source::sparse(&NODES, Box::leak(Box::new(NodeProjector(rates.clone()))));
        nodes.metadata_only = true;
        Self {
            pods: Source::sparse(&PODS, Box::leak(Box::new(pods))),
            nodes,
        }
    }
}

pub(super) struct BoundPod {
    pub pod: LivePod,
    pub node: Box<str>,
    pub created: Second,
    pub bound: Second,
    /// When its last container ended.
    pub finished: Option<Second>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: Box<str>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    conditions: Vec<Condition>,
    init_container_statuses: Vec<ContainerStatus>,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    r#type: String,
    status: String,
    last_transition_time: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerStatus {
    state: ContainerState,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerState {
    waiting: Option<Waiting>,
    terminated: Option<Terminated>,
}

#[derive(Deserialize)]
struct Waiting {}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Terminated {
    finished_at: Option<Timestamp>,
    exit_code: i32,
}

impl Status {
    fn scheduled(&self) -> Option<Timestamp> {
        let is_scheduled = |condition: &&Condition| condition.r#type == "PodScheduled" && condition.status == "True";
        self.conditions.iter().find(is_scheduled)?.last_transition_time
    }

    /// `None` unless every container that started tells when it ended. After an eviction some may not.
    fn finished(&self) -> Option<Timestamp> {
        let containers = self.init_container_statuses.iter().chain(&self.container_statuses);
        // One that waits is no part of the end only if an init container has failed, and so kept it from starting.
        let mut ends_of_init = self
            .init_container_statuses
            .iter()
            .flat_map(|container| &container.state.terminated);
        let has_failed_early = ends_of_init.any(|end| end.exit_code != 0);
        let started = containers.filter(|container| container.state.waiting.is_none() || !has_failed_early);
        let ends: Option<Vec<Timestamp>> = started
            .map(|container| container.state.terminated.as_ref()?.finished_at)
            .collect();
        ends?.into_iter().max()
    }
}

struct PodProjector {
    rates: Rates,
    owner_kinds: Vec<OwnerKind>,
}

impl Projector for PodProjector {
    fn project(&self, object: &Object) -> Result<Option<Data>, DecodeError> {
        let Some(pod) = LivePod::with_gpus(object, &self.rates, &self.owner_kinds)? else {
            return Ok(None);
        };
        let Fields { spec, status } = object.pick()?;
        let created = object.meta.creation_timestamp.as_ref();
        let created: Option<Timestamp> = created.and_then(|text| text.parse().ok());
        // One that names its Node from the start has no condition until the kubelet sets it.
        let Some(bound) = status.scheduled().or(created).filter(|_| !spec.node_name.is_empty()) else {
            return Ok(None);
        };
        let mut finished = None;
        if is_finished(&status.phase) {
            // Without a time that can be true, it ends as a deleted one does: when that is seen.
            let Some(time) = status.finished().filter(|time| *time >= bound) else {
                return Ok(None);
            };
            finished = Some(time.as_second());
        }
        Ok(Some(Box::new(BoundPod {
            pod,
            node: spec.node_name,
            created: created.unwrap_or(bound).as_second(),
            bound: bound.as_second(),
            finished,
        })))
    }

    fn index_terms<'a>(&self, _: &'a dyn Any) -> Vec<&'a str> {
        Vec::new()
    }
}

/// The models that a Node has: for each way of asking for a GPU, the first by name.
#[derive(PartialEq)]
pub(super) struct NodeModels(Vec<Arc<str>>);

impl NodeModels {
    pub fn of(labels: &Labels, rates: &Rates) -> Self {
        let mut found: Vec<&GpuModel> = Vec::new();
        for model in &rates.models {
            let is_on_node = model
                .node_labels
                .iter()
                .all(|(key, value)| labels.get(key) == Some(value));
            let is_asked_alike =
                |other: &&GpuModel| other.resource == model.resource && other.device_class == model.device_class;
            if is_on_node && !found.iter().any(is_asked_alike) {
                found.push(model);
            }
        }
        Self(found.into_iter().map(|model| model.name.clone()).collect())
    }

    /// The GPUs of `charge`, which counts each toward every model that it may be, by the model that they are.
    pub fn split(&self, charge: &Amount) -> Vec<(Arc<str>, u64)> {
        let mut left = charge.gpus();
        let mut gpus = Vec::new();
        for (model, count) in charge.models().filter(|(model, _)| self.0.contains(model)) {
            let count = count.min(left);
            left -= count;
            gpus.push((model.clone(), count));
        }
        gpus.push((UNKNOWN_MODEL.into(), left));
        gpus.retain(|(_, count)| *count > 0);
        gpus
    }
}

struct NodeProjector(Rates);

impl Projector for NodeProjector {
    fn project(&self, object: &Object) -> Result<Option<Data>, DecodeError> {
        let models = NodeModels::of(&object.meta.labels, &self.0);
        let has_own_models = models != NodeModels::of(&Labels::new(), &self.0);
        Ok(has_own_models.then(|| Box::new(models) as Data))
    }

    fn index_terms<'a>(&self, _: &'a dyn Any) -> Vec<&'a str> {
        Vec::new()
    }
}
