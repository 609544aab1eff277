//! The charge of a KServe InferenceService.

use serde::Deserialize;

use super::pod::{self, Container, Pod, Resources};
use super::runtime::{Runtime, Workers};
use super::{Charge, ClusterRuntime, Demand, Kind, LocalRuntime, Marks, Tariff, Workload, count};
use crate::kserve::{ISVCS, MODEL_CONTAINER, MODEL_KEYS, STOP};
use crate::object::{DecodeError, Labels, Object};
use crate::resource::Resource;
use crate::store::{Projection, Reader, Undecided};

/// A KServe InferenceService.
#[derive(Debug, PartialEq, Eq)]
pub struct Isvc {
    marks: Marks,
    /// `None` leaves it to KServe's default.
    serverless: Option<bool>,
    components: Box<[Component]>,
}

/// A predictor, transformer, explainer or canary.
#[derive(Debug, PartialEq, Eq)]
struct Component {
    /// Its key in `spec`, if nothing bounds its replicas under Knative.
    open_ended: Option<&'static str>,
    replicas: u64,
    /// Whether it runs although the service is stopped.
    keeps_running: bool,
    pod: Pod,
    model: Option<Model>,
    workers: Option<Box<Workers>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Model {
    model_format: Format,
    runtime: String,
    resources: Resources,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
struct Format {
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    predictor: ComponentSpec,
    transformer: Option<Box<ComponentSpec>>,
    explainer: Option<Box<ComponentSpec>>,
    canary: Vec<Canary>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Canary {
    predictor: ComponentSpec,
    traffic_percent: i64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ComponentSpec {
    min_replicas: Option<i64>,
    max_replicas: i64,
    annotations: Labels,
    containers: Option<Vec<Container>>,
    init_containers: Option<Vec<Container>>,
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

impl ComponentSpec {
    fn model(&self) -> Option<Model> {
        let Self { sklearn, tensorflow, xgboost, pytorch, triton, onnx, huggingface, pmml, lightgbm, .. } = self;
        let given = [sklearn, tensorflow, xgboost, pytorch, triton, onnx, huggingface, pmml, lightgbm];
        let given = given.into_iter().chain([&self.paddle, &self.model]);
        let (key, mut model) = MODEL_KEYS.into_iter().zip(given).find_map(|(key, m)| Some((key, *m.clone()?)))?;
        if key != "model" {
            model.model_format.name = key.into();
        }
        Some(model)
    }

    fn keeps_running(&self) -> Option<bool> {
        self.annotations.get(STOP).map(|value| !Marks::stops(value))
    }

    fn component(&self, key: &'static str) -> Component {
        let mut containers = self.containers.clone().unwrap_or_default();
        containers.extend(self.art.as_deref().cloned());
        Component {
            open_ended: (self.max_replicas <= 0).then_some(key),
            replicas: count(self.min_replicas.unwrap_or(1).max(self.max_replicas)).max(1),
            keeps_running: self.keeps_running().unwrap_or(false),
            pod: Pod { containers, init_containers: self.init_containers.clone().unwrap_or_default() },
            model: self.model(),
            workers: self.worker_spec.clone(),
        }
    }
}

impl Canary {
    fn component(&self, stable: &ComponentSpec) -> Component {
        let own = &self.predictor;
        let share = count(stable.min_replicas.unwrap_or(1)).saturating_mul(count(self.traffic_percent)).div_ceil(100);
        let list =
            |own: &Option<Vec<Container>>, stable: &Option<_>| own.clone().or(stable.clone()).unwrap_or_default();
        Component {
            open_ended: None,
            replicas: own.min_replicas.map_or(share, count),
            keeps_running: own.keeps_running().or(stable.keeps_running()).unwrap_or(false),
            pod: Pod {
                containers: list(&own.containers, &stable.containers),
                init_containers: list(&own.init_containers, &stable.init_containers),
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

impl Component {
    /// The runtimes that its model may end up on.
    fn runtimes<'a>(&self, namespace: &str, read: Reader<'a>) -> Result<Vec<&'a Runtime>, Undecided> {
        let Some(model) = &self.model else { return Ok(Vec::new()) };
        if !model.runtime.is_empty() {
            return Ok(match read.get::<LocalRuntime>(namespace, &model.runtime)? {
                Some(local) => vec![&local.0],
                None => read.get::<ClusterRuntime>("", &model.runtime)?.map(|r| &r.0).into_iter().collect(),
            });
        }
        let local = read.list::<LocalRuntime>(namespace)?.into_iter().map(|(_, runtime)| &runtime.0);
        let cluster = read.list::<ClusterRuntime>("")?.into_iter().map(|(_, runtime)| &runtime.0);
        let suits = |runtime: &&Runtime| runtime.may_serve(&model.model_format.name, self.workers.is_some());
        Ok(local.chain(cluster).filter(suits).collect())
    }

    fn replica_on(&self, runtime: &Runtime, tariff: &Tariff) -> Charge {
        let mut pod = Pod { containers: runtime.containers.clone(), init_containers: Vec::new() };
        pod.overlay(&self.pod);
        if let Some(model) = &self.model {
            let resources = model.resources.clone();
            pod::overlay(
                &mut pod.containers,
                &[Container { name: MODEL_CONTAINER.into(), resources, restart_policy: None }],
            );
        }
        let Some(workers) = &self.workers else { return pod.charge(tariff) };
        let head = pod.containers.iter_mut().find(|container| container.name == MODEL_CONTAINER);
        let head = head.map(|container| std::mem::take(&mut container.resources)).unwrap_or_default();
        pod.charge(tariff) + tariff.whole_devices(runtime.multi_node_gpus(&head, workers, tariff))
    }

    fn charge(&self, namespace: &str, tariff: &Tariff, read: Reader) -> Result<Charge, Undecided> {
        let charges = self.runtimes(namespace, read)?.into_iter().map(|runtime| self.replica_on(runtime, tariff));
        let highest = charges.max_by_key(|charge| (charge.gpus, charge.vram_bytes));
        Ok(highest.unwrap_or_else(|| self.replica_on(&Runtime::default(), tariff)).times(self.replicas))
    }
}

impl Isvc {
    /// Whether a deployment mode leaves scaling to Knative.
    pub fn is_serverless(mode: &str) -> bool {
        matches!(mode, "Knative" | "Serverless")
    }
}

impl Projection for Isvc {
    const RESOURCE: Resource = ISVCS;

    fn project(object: &Object) -> Result<Self, DecodeError> {
        let spec: Spec = object.spec()?;
        let components = [spec.predictor.component("predictor")]
            .into_iter()
            .chain(spec.transformer.iter().map(|transformer| transformer.component("transformer")))
            .chain(spec.explainer.iter().map(|explainer| explainer.component("explainer")))
            .chain(spec.canary.iter().map(|canary| canary.component(&spec.predictor)));
        Ok(Self {
            marks: Marks::of(&object.meta),
            serverless: object.meta.annotation("serving.kserve.io/deploymentMode").map(Self::is_serverless),
            components: components.collect(),
        })
    }

    /// The runtimes that it names; the empty name stands for any.
    fn index_terms(&self) -> Vec<&str> {
        self.components.iter().filter_map(|component| Some(component.model.as_ref()?.runtime.as_str())).collect()
    }
}

impl Workload for Isvc {
    const KIND: Kind = Kind::Isvc;

    fn demand(&self, namespace: &str, tariff: &Tariff, read: Reader) -> Result<Demand, Undecided> {
        let serverless = self.serverless.unwrap_or(tariff.serverless_by_default);
        let mut demand = self.marks.demand(Charge::default());
        for component in self.components.iter().filter(|c| c.keeps_running || !self.marks.stopped) {
            let charge = component.charge(namespace, tariff, read)?;
            demand.charge = demand.charge + charge;
            demand.unbounded.extend(component.open_ended.filter(|_| serverless && charge.gpus > 0));
        }
        Ok(demand)
    }
}
