//! Kubeflow's TrainJob, which has no template of its own: it sets a number and resources over those of its runtime.

use std::any::Any;
use std::sync::Arc;

use admitd_core::k8s::object::{DecodeError, Meta, Object};
use admitd_core::k8s::resource::Resource;
use admitd_core::store::{Data, Projection, Projector, Source, Undecided, size};
use serde::Deserialize;

use super::resource_claim::ResourceClaimTemplate;
use super::table::TRAIN_JOBS;
use crate::amount::count;
use crate::priority::Priority;
use crate::requests::container::{Container, Resources};
use crate::requests::pod_demand::PodDemand;
use crate::requests::pod_spec::PodSpec;
use crate::workload::about::About;
use crate::workload::demand::{Assessment, Demand, Queueing};
use crate::workload::kind::{Assessor, Reference, Role, Workload, WorkloadKind};
use crate::workload::owner_reference::{Owner, OwnerKind};
use crate::workload::pod_sets::{Count, PodSetReader};
use crate::workload::preemptible::Marks;
use crate::workload::switch::Switch;

/// The name of the Job that trains, and of its container.
const NODE: &str = "node";

pub fn kind(row: &'static dyn PodSetReader, owner_kinds: &[OwnerKind]) -> WorkloadKind {
    let projector = TrainJobProjector {
        row,
        owner_kinds: owner_kinds.to_vec(),
    };
    let mut kind = WorkloadKind::new::<TrainJob>(
        Source::sparse(&TRAIN_JOBS, Box::leak(Box::new(projector))),
        Priority::label_path(),
    );
    kind.role = Role::Templated(row);
    kind.switch = Some(Switch::Suspend("suspend"));
    kind.is_model_service = false;
    kind.references = vec![Reference::to::<LocalRuntime>(), Reference::to::<ClusterRuntime>()];
    kind
}

#[derive(PartialEq)]
struct TrainJob {
    owner: Option<Arc<Owner>>,
    runtime: RuntimeRef,
    nodes: Option<u64>,
    /// The fields that the TrainJob lays over the runtime's Pod.
    overrides: PodSpec,
    is_idle: bool,
    priority: Priority,
    queued: Option<Queueing>,
    marks: Marks,
    about: About,
}

impl Workload for TrainJob {
    fn about(&self) -> Option<&About> {
        Some(&self.about)
    }

    fn declare(&self, assessor: Assessor) -> Result<Assessment, Undecided> {
        let mut assessment = Assessment::from(Demand {
            priority: self.priority,
            queued: self.queued,
            marks: self.marks,
            starts_whole: true,
            ..Demand::default()
        });
        if self.is_idle || self.owner.is_some() {
            return Ok(assessment);
        }
        let Assessor {
            namespace,
            hardware,
            read,
        } = assessor;
        let runtime = match &*self.runtime.kind {
            "TrainingRuntime" => read
                .get::<LocalRuntime>(namespace, &self.runtime.name)?
                .map(|runtime| &runtime.0),
            _ => read
                .get::<ClusterRuntime>("", &self.runtime.name)?
                .map(|runtime| &runtime.0),
        };
        let mut pod = runtime.map(|runtime| runtime.pod.clone()).unwrap_or_default();
        pod.overlay(&self.overrides);
        let demand = PodDemand::new(&Meta::default(), &pod, hardware.settings);
        let placed = demand.placed(hardware);
        let each = demand.charge(placed) + ResourceClaimTemplate::charge_of(&demand.templates, placed, assessor)?;
        let nodes = self.nodes.or(runtime.and_then(|runtime| runtime.nodes)).unwrap_or(1);
        assessment.add_part(Count::fixed(nodes).called("numNodes").scaling(&each));
        Ok(assessment)
    }

    fn owner(&self) -> Option<&Arc<Owner>> {
        self.owner.as_ref()
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    runtime_ref: RuntimeRef,
    trainer: Trainer,
    runtime_patches: Vec<RuntimePatch>,
    /// What Trainer 2.1 has in place of `runtimePatches`.
    pod_template_overrides: Vec<PodOverride>,
}

#[derive(Default, PartialEq, Hash, Deserialize)]
#[serde(default)]
struct RuntimeRef {
    name: String,
    kind: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Trainer {
    num_nodes: Option<i64>,
    resources_per_node: Resources,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RuntimePatch {
    training_runtime_spec: Runtime,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodOverride {
    target_jobs: Vec<ReplicatedJob>,
    spec: PodSpec,
}

struct TrainJobProjector {
    row: &'static dyn PodSetReader,
    owner_kinds: Vec<OwnerKind>,
}

impl Projector for TrainJobProjector {
    fn project(&self, object: &Object) -> Result<Option<Data>, DecodeError> {
        size::check_spec(object)?;
        let spec: Spec = object.spec()?;
        let container = Container {
            name: NODE.into(),
            resources: spec.trainer.resources_per_node,
            restart_policy: None,
        };
        let mut overrides = PodSpec {
            containers: vec![container],
            ..PodSpec::default()
        };
        for patch in &spec.runtime_patches {
            overrides.overlay(&patch.training_runtime_spec.pod);
        }
        for pod in spec
            .pod_template_overrides
            .iter()
            .filter(|pod| pod.target_jobs.iter().any(|job| job.name == NODE))
        {
            overrides.overlay(&pod.spec);
        }
        size::check_kept(size::size_of(&(&overrides, &spec.runtime_ref)))?;
        Ok(Some(Box::new(TrainJob {
            owner: Owner::of(&object.meta, &self.owner_kinds),
            runtime: spec.runtime_ref,
            nodes: spec.trainer.num_nodes.map(count),
            overrides,
            is_idle: self.row.is_idle(object)?,
            priority: Priority::labelled(&object.meta).unwrap_or_default(),
            queued: Queueing::Suspension.if_labelled(&object.meta),
            marks: Marks::of(&object.meta),
            about: About::of(&object.meta, None),
        })))
    }

    fn index_terms<'a>(&self, data: &'a dyn Any) -> Vec<&'a str> {
        let Some(job) = data.downcast_ref::<TrainJob>() else {
            return Vec::new();
        };
        vec![
            job.owner
                .as_ref()
                .map_or(job.runtime.name.as_str(), |owner| &owner.id.name),
        ]
    }
}

/// The spec of a runtime, as far as it is about the Pods that train.
#[derive(Default, PartialEq, Hash, Deserialize)]
#[serde(from = "RuntimeSpec")]
struct Runtime {
    nodes: Option<u64>,
    pod: PodSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RuntimeSpec {
    ml_policy: Trainer,
    template: Template<JobSetSpec>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Template<T: Default> {
    spec: T,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct JobSetSpec {
    replicated_jobs: Vec<ReplicatedJob>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ReplicatedJob {
    name: String,
    template: Template<JobSpec>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct JobSpec {
    template: Template<PodSpec>,
}

impl From<RuntimeSpec> for Runtime {
    fn from(spec: RuntimeSpec) -> Self {
        let job = spec
            .template
            .spec
            .replicated_jobs
            .into_iter()
            .find(|job| job.name == NODE)
            .unwrap_or_default();
        Self {
            nodes: spec.ml_policy.num_nodes.map(count),
            pod: job.template.spec.template.spec,
        }
    }
}

#[derive(PartialEq, Hash)]
struct LocalRuntime(Runtime);

#[derive(PartialEq, Hash)]
struct ClusterRuntime(Runtime);

impl Projection for LocalRuntime {
    const RESOURCE: Resource = Resource::custom(
        TRAIN_JOBS.group,
        "trainingruntimes",
        "TrainingRuntime",
        TRAIN_JOBS.versions,
    );

    fn size(&self) -> usize {
        size::size_of(self)
    }

    fn project(object: &Object) -> Result<Self, DecodeError> {
        object.spec().map(Self)
    }
}

impl Projection for ClusterRuntime {
    const RESOURCE: Resource = Resource::custom(
        TRAIN_JOBS.group,
        "clustertrainingruntimes",
        "ClusterTrainingRuntime",
        TRAIN_JOBS.versions,
    )
    .cluster_scoped();

    fn size(&self) -> usize {
        size::size_of(self)
    }

    fn project(object: &Object) -> Result<Self, DecodeError> {
        object.spec().map(Self)
    }
}
