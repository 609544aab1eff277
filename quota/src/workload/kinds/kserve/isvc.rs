//! The charge of a KServe InferenceService.

mod spec;

use admitd_core::apis::kserve::{ISVCS, MODEL_CONTAINER, STOP};
use admitd_core::apis::platform::Platform;
use admitd_core::k8s::object::{DecodeError, Object};
use admitd_core::k8s::resource::Resource;
use admitd_core::k8s::text::Quoted;
use admitd_core::store::{Projection, Source, Undecided, size};
use serde::Deserialize;

use self::spec::{Component, Model, Spec};
use super::common::{self, KserveConfig, ServiceMeta};
use super::runtime::{ClusterRuntime, LocalRuntime, Runtime};
use crate::amount::Amount;
use crate::priority::Priority;
use crate::requests::container::{self, Container};
use crate::requests::hardware::{Device, Hardware};
use crate::requests::resource_names::USUAL_RESOURCE;
use crate::workload::about::About;
use crate::workload::demand::{Assessment, Revision};
use crate::workload::kind::{Assessor, Reference, Rollout, Upgrade, Workload, WorkloadKind};
use crate::workload::switch::Switch;

const DEPLOYMENT_MODE: &str = "serving.kserve.io/deploymentMode";

pub fn kind() -> WorkloadKind {
    // KServe may choose any runtime for a model that names none.
    let runtime = |reference| Reference {
        may_be_implied: |_| true,
        ..reference
    };
    let mut kind = WorkloadKind::new::<Isvc>(Source::of::<Isvc>(), Priority::label_path());
    kind.references = vec![
        runtime(Reference::to::<LocalRuntime>()),
        runtime(Reference::to::<ClusterRuntime>()),
    ];
    kind.operator_settings = vec![Source::of::<Platform>(), Source::of::<KserveConfig>()];
    kind.switch = Some(Switch::Annotation(STOP));
    kind.shared_namespace = common::shared_namespace;
    kind.owns = &["deployments.apps", "services.serving.knative.dev"];
    kind
}

/// A KServe InferenceService.
#[derive(Debug, PartialEq, Eq)]
pub struct Isvc {
    meta: ServiceMeta,
    /// `None` leaves it to KServe's default.
    is_knative: Option<bool>,
    components: Box<[Component]>,
}

impl Projection for Isvc {
    const RESOURCE: Resource = ISVCS;

    /// The size counts only what admission sees, so that no other write can make an admitted service unreadable, and so
    /// free.
    fn size(&self) -> usize {
        size::size_of(&self.components)
    }

    fn project(object: &Object) -> Result<Self, DecodeError> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Status {
            deployment_mode: String,
        }

        // Once a service is deployed, KServe keeps to the mode in its status.
        let status: Status = object.status().unwrap_or_default();
        let annotated = object.meta.annotation(DEPLOYMENT_MODE).and_then(common::is_knative);
        Ok(Self {
            meta: ServiceMeta::of(&object.meta),
            is_knative: common::is_knative(&status.deployment_mode).or(annotated),
            components: object.spec::<Spec>()?.components(&object.meta.annotations),
        })
    }

    /// The runtimes that it names; the empty name stands for any.
    fn index_terms(&self) -> Vec<&str> {
        let models = self.components.iter().filter_map(|component| component.model.as_ref());
        models.map(|model| model.runtime.as_str()).collect()
    }
}

impl Workload for Isvc {
    fn about(&self) -> Option<&About> {
        Some(&self.meta.about)
    }

    fn declare(&self, assessor: Assessor) -> Result<Assessment, Undecided> {
        if let Some(is_knative) = self.is_knative {
            return self.assess_in_mode(is_knative, assessor);
        }
        let undecided = match common::is_knative_by_default(assessor.hardware.settings, assessor.read) {
            Ok(is_knative) => return self.assess_in_mode(is_knative, assessor),
            Err(undecided) => undecided,
        };
        // A service without GPUs must not depend on KServe's ConfigMap being readable.
        let under_knative = self.assess_in_mode(true, assessor)?;
        let otherwise = self.assess_in_mode(false, assessor)?;
        if under_knative.demand.charge.gpus() == 0 && otherwise.demand.charge.gpus() == 0 {
            return Ok(otherwise);
        }
        Err(undecided)
    }

    fn rollouts(&self, assessor: Assessor) -> Result<Vec<Rollout>, Undecided> {
        let mut rollouts = Vec::new();
        let by_default = || common::is_knative_by_default(assessor.hardware.settings, assessor.read);
        if self.is_knative.map_or_else(by_default, Ok)? {
            return Ok(rollouts);
        }
        for component in self
            .components
            .iter()
            .filter(|component| component.key.is_some() && !component.stopped)
        {
            let runtimes = candidate_runtimes(component, assessor)?;
            let all = highest_charge(component, &runtimes, false, assessor.hardware);
            rollouts.push(Rollout {
                part: component.key,
                strategy: "deploymentStrategy",
                upgrade: Upgrade::Deployment,
                pod: all.divided_by(component.most_replicas(false)),
                replicas: component.min_replicas,
            });
        }
        Ok(rollouts)
    }
}

impl Isvc {
    fn assess_in_mode(&self, is_knative: bool, assessor: Assessor) -> Result<Assessment, Undecided> {
        let mut assessment = Assessment::from(self.meta.idle_demand());
        for component in &self.components {
            let runtimes = candidate_runtimes(component, assessor)?;
            if runtimes.iter().all(|runtime| runtime.disabled) && assessment.stalled_on.is_none() {
                assessment.stalled_on = component.model.as_ref().map(missing_runtime);
            }
            if component.stopped {
                continue;
            }
            assessment.demand.starts_whole |= component.workers.is_some();
            let charge = highest_charge(component, &runtimes, is_knative, assessor.hardware);
            let is_split = is_knative && component.splits_traffic;
            let all_revisions = charge.times(if is_split { 2 } else { 1 });
            let each = all_revisions.divided_by(component.most_replicas(is_knative));
            let scaling = component.scaling(each, is_knative);
            // Replicas do not repeat the workers of a model that spans nodes, and a canary has no such fields.
            if scaling.charge() == all_revisions && component.workers.is_none() && component.key.is_some() {
                assessment.add_part(scaling);
            } else {
                assessment.demand.charge += all_revisions;
            }
            if is_knative && let Some(key) = component.key {
                if component.max_replicas == 0 && charge.gpus() > 0 {
                    assessment.demand.unbounded.push(key);
                }
                assessment.revisions.push(Revision {
                    component: key,
                    charge,
                    is_split,
                });
            }
        }
        Ok(assessment)
    }
}

fn missing_runtime(model: &Model) -> String {
    if model.runtime.is_empty() {
        format!("a runtime for the format {}", Quoted(&model.model_format.name))
    } else {
        format!("the runtime {}", Quoted(&model.runtime))
    }
}

/// The runtimes that the model of `component` may end up on.
fn candidate_runtimes<'a>(component: &Component, assessor: Assessor<'a>) -> Result<Vec<&'a Runtime>, Undecided> {
    let Assessor { namespace, read, .. } = assessor;
    let Some(model) = &component.model else {
        return Ok(Vec::new());
    };
    if !model.runtime.is_empty() {
        if let Some(local) = read.get::<LocalRuntime>(namespace, &model.runtime)? {
            return Ok(vec![&local.0]);
        }
        let cluster = read.get::<ClusterRuntime>("", &model.runtime)?;
        return Ok(cluster.map(|runtime| &runtime.0).into_iter().collect());
    }
    let local = read
        .list::<LocalRuntime>(namespace)?
        .into_iter()
        .map(|(_, runtime)| &runtime.0);
    let cluster = read
        .list::<ClusterRuntime>("")?
        .into_iter()
        .map(|(_, runtime)| &runtime.0);
    let is_multi_node = component.workers.is_some();
    Ok(local
        .chain(cluster)
        .filter(|runtime| runtime.may_serve(&model.model_format.name, is_multi_node))
        .collect())
}

fn highest_charge(component: &Component, runtimes: &[&Runtime], is_knative: bool, hardware: Hardware) -> Amount {
    let charge_on = |runtime: &Runtime| charge(component, runtime, is_knative, hardware);
    let charges = runtimes.iter().map(|runtime| charge_on(runtime));
    let highest = charges.reduce(|most, charge| most.at_least(charge));
    highest.unwrap_or_else(|| charge_on(&Runtime::default()))
}

/// The charge of all replicas of `component` on one runtime.
fn charge(component: &Component, runtime: &Runtime, is_knative: bool, hardware: Hardware) -> Amount {
    let mut pod = runtime.pod();
    pod.overlay(&component.pod);
    if let Some(model) = &component.model {
        let container = Container {
            name: MODEL_CONTAINER.into(),
            resources: model.resources.clone(),
            restart_policy: None,
        };
        container::overlay(&mut pod.containers, &[container]);
    }
    let replicas = component.most_replicas(is_knative);
    let Some(workers) = component.workers.as_ref().filter(|_| !is_knative) else {
        return pod.charge(hardware).times(replicas);
    };

    // KServe works out the GPUs of the head and the workers itself, and replicas repeat only the head.
    let head = pod
        .containers
        .iter_mut()
        .find(|container| container.name == MODEL_CONTAINER);
    let head = head
        .map(|container| std::mem::take(&mut container.resources))
        .unwrap_or_default();
    let gpus = runtime.multi_node_gpus(&head, workers, hardware);
    let worker = runtime.worker_resources(workers);
    let resource = head.gpu_resource(hardware).or(worker.gpu_resource(hardware));
    let device = Device::Resource(resource.unwrap_or(USUAL_RESOURCE));
    let placed = hardware.on(pod
        .eligible(hardware)
        .or(runtime.eligible_for_workers(workers, hardware)));
    let further_heads = placed.whole(device, gpus.head).times(replicas - 1);
    placed.whole(device, gpus.group) + further_heads + pod.charge(hardware).times(replicas)
}
