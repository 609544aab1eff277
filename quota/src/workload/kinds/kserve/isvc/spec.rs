//! Reading the components out of an InferenceService's `spec`.

use admitd_core::apis::kserve::{MODEL_KEYS, STOP};
use admitd_core::k8s::object::Labels;
use admitd_core::store::size;
use serde::Deserialize;

use crate::amount::{Amount, count};
use crate::requests::container::{Container, ResourceList, Resources};
use crate::requests::node_affinity::{Affinity, NodeSelector};
use crate::requests::pod_spec::PodSpec;
use crate::workload::demand::Scaling;
use crate::workload::kinds::kserve::common::means_stop;
use crate::workload::kinds::kserve::runtime::Workers;

const AUTOSCALER_CLASS: &str = "serving.kserve.io/autoscalerClass";

/// A predictor, transformer, explainer or canary.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Component {
    /// The component's key in `spec`. A canary has none.
    pub key: Option<&'static str>,
    /// At least 1.
    pub min_replicas: u64,
    /// 0 if it is not set.
    pub max_replicas: u64,
    pub has_autoscaler: bool,
    pub stopped: bool,
    /// Whether Knative would send some traffic to the revision before.
    pub splits_traffic: bool,
    pub pod: PodSpec,
    pub model: Option<Model>,
    pub workers: Option<Box<Workers>>,
}

impl Component {
    pub fn most_replicas(&self, is_knative: bool) -> u64 {
        self.scaling(Amount::default(), is_knative).replicas
    }

    pub fn scaling(&self, each: Amount, is_knative: bool) -> Scaling {
        let max_replicas = if is_knative || self.has_autoscaler {
            self.max_replicas
        } else {
            0
        };
        Scaling::new(each, ("minReplicas", self.min_replicas), ("maxReplicas", max_replicas))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Model {
    pub model_format: Format,
    pub runtime: String,
    pub resources: Resources,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub(super) struct Format {
    pub name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Spec {
    predictor: ComponentSpec,
    transformer: Option<Box<ComponentSpec>>,
    explainer: Option<Box<ComponentSpec>>,
    canary: Vec<Canary>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Canary {
    predictor: Box<ComponentSpec>,
    traffic_percent: i64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ComponentSpec {
    min_replicas: Option<i64>,
    max_replicas: i64,
    canary_traffic_percent: Option<i64>,
    annotations: Labels,
    containers: Option<Vec<Container>>,
    init_containers: Option<Vec<Container>>,
    overhead: ResourceList,
    node_selector: NodeSelector,
    affinity: Affinity,
    worker_spec: Option<Box<Workers>>,
    art: Option<Box<Container>>,
    sklearn: Option<Box<Model>>,
    tensorflow: Option<Box<Model>>,
    xgboost: Option<Box<Model>>,
    pytorch: Option<Box<Model>>,
    triton: Option<Box<Model>>,
    onnx: Option<Box<Model>>,
    huggingface: Option<Box<Model>>,
    pmml: Option<Box<Model>>,
    lightgbm: Option<Box<Model>>,
    paddle: Option<Box<Model>>,
    model: Option<Box<Model>>,
}

impl Spec {
    /// The components of a service that has this spec and `annotations`.
    pub fn components(&self, annotations: &Labels) -> Box<[Component]> {
        let mut components = vec![self.predictor.component("predictor", annotations)];
        if let Some(transformer) = &self.transformer {
            components.push(transformer.component("transformer", annotations));
        }
        if let Some(explainer) = &self.explainer {
            components.push(explainer.component("explainer", annotations));
        }
        // Each canary copies the predictor. Past the limit the service is refused anyway.
        let mut size = 0;
        for canary in &self.canary {
            let component = canary.component(&self.predictor, annotations);
            size += size::size_of(&component);
            components.push(component);
            if size > size::MAX_SIZE {
                break;
            }
        }
        components.into()
    }
}

/// The value of `key` in the first of `annotations` that has it.
fn annotation<'a>(key: &str, annotations: &[&'a Labels]) -> Option<&'a str> {
    annotations.iter().find_map(|map| map.get(key)).map(String::as_str)
}

impl ComponentSpec {
    fn model(&self) -> Option<Model> {
        let in_order_of_keys = [
            &self.sklearn,
            &self.tensorflow,
            &self.xgboost,
            &self.pytorch,
            &self.triton,
            &self.onnx,
            &self.huggingface,
            &self.pmml,
            &self.lightgbm,
            &self.paddle,
            &self.model,
        ];
        let mut keyed = MODEL_KEYS.into_iter().zip(in_order_of_keys);
        let (key, mut model) = keyed.find_map(|(key, model)| Some((key, model.as_deref()?.clone())))?;
        if key != "model" {
            model.model_format.name = key.into();
        }
        Some(model)
    }

    fn component(&self, key: &'static str, of_service: &Labels) -> Component {
        let annotations = [&self.annotations, of_service];
        let mut containers = self.containers.clone().unwrap_or_default();
        containers.extend(self.art.as_deref().cloned());
        Component {
            key: Some(key),
            min_replicas: self.min_replicas.map_or(1, count).max(1),
            max_replicas: count(self.max_replicas),
            has_autoscaler: annotation(AUTOSCALER_CLASS, &annotations) != Some("none"),
            stopped: annotation(STOP, &annotations).is_some_and(means_stop),
            splits_traffic: self.canary_traffic_percent.is_some_and(|percent| percent < 100),
            pod: PodSpec {
                containers,
                init_containers: self.init_containers.clone().unwrap_or_default(),
                overhead: self.overhead.clone(),
                node_selector: self.node_selector.clone(),
                affinity: self.affinity.clone(),
                ..PodSpec::default()
            },
            model: self.model(),
            workers: self.worker_spec.clone(),
        }
    }
}

impl Canary {
    /// The canary's own predictor, laid over the `stable` one.
    fn component(&self, stable: &ComponentSpec, of_service: &Labels) -> Component {
        let own = &self.predictor;
        let stable_replicas = stable.min_replicas.map_or(1, count);
        let share = stable_replicas
            .saturating_mul(count(self.traffic_percent))
            .div_ceil(100);
        let replaced = |own: &Option<Vec<Container>>, stable: &Option<Vec<Container>>| {
            own.as_ref().or(stable.as_ref()).cloned().unwrap_or_default()
        };
        let mut overhead = stable.overhead.clone();
        overhead.overlay(&own.overhead);
        let mut node_selector = stable.node_selector.clone();
        node_selector.overlay(&own.node_selector);
        let mut affinity = stable.affinity.clone();
        affinity.overlay(&own.affinity);
        Component {
            key: None,
            min_replicas: own.min_replicas.map_or(share, count).max(1),
            max_replicas: 0,
            has_autoscaler: false,
            stopped: annotation(STOP, &[&own.annotations, &stable.annotations, of_service]).is_some_and(means_stop),
            splits_traffic: false,
            pod: PodSpec {
                containers: replaced(&own.containers, &stable.containers),
                init_containers: replaced(&own.init_containers, &stable.init_containers),
                overhead,
                node_selector,
                affinity,
                ..PodSpec::default()
            },
            model: stable.model().into_iter().chain(own.model()).reduce(Model::overlaid),
            workers: None,
        }
    }
}

impl Model {
    fn overlaid(mut self, later: Self) -> Self {
        self.resources.overlay(&later.resources);
        if !later.runtime.is_empty() {
            self.runtime = later.runtime;
        }
        if !later.model_format.name.is_empty() {
            self.model_format = later.model_format;
        }
        self
    }
}
