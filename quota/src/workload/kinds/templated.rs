//! Workloads that declare their Pods in templates, such as Deployments and Jobs.

use std::any::Any;
use std::sync::Arc;

use admitd_core::apis::kserve::QUEUE_LABEL;
use admitd_core::k8s::object::{DecodeError, Meta, Object, decode_tree};
use admitd_core::k8s::resource::Resource;
use admitd_core::store::{Data, Projector, Source, Undecided, size};
use serde::Deserialize;

use super::resource_claim::ResourceClaimTemplate;
use crate::amount::Amount;
use crate::priority::Priority;
use crate::requests::pod_demand::PodDemand;
use crate::requests::pod_spec::PodSpec;
use crate::requests::settings::GpuSettings;
use crate::workload::demand::{Assessment, Demand};
use crate::workload::kind::{Assessor, Role, Rollout, Workload, WorkloadKind};
use crate::workload::owner_reference::{Owner, OwnerKind};
use crate::workload::pod_sets::{Count, PodSetReader};

/// Which objects of a kind the view keeps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kept {
    WithGpus,
    /// The objects with GPUs, and those without that have an owner of a counted kind.
    IfOwned,
    Always,
}

/// A kind that a [`PodSetReader`] describes.
#[derive(Clone, Copy)]
pub struct TemplatedKind {
    pub resource: &'static Resource,
    /// `None` if it declares nothing.
    pub reader: Option<&'static dyn PodSetReader>,
    pub has_scale: bool,
    pub surges: bool,
    pub kept: Kept,
}

#[derive(Clone, Debug, PartialEq)]
struct Templated {
    /// The controller. A workload that has one is never charged itself.
    owner: Option<Arc<Owner>>,
    /// The Pod sets that may have GPUs.
    pod_sets: Vec<(PodDemand, Count)>,
    is_idle: bool,
    surges: bool,
    priority: Priority,
    queued: bool,
}

impl Templated {
    /// The GPUs of one Pod of each Pod set that runs, and the number of its Pods.
    fn pods(&self, assessor: Assessor) -> Result<Vec<(Amount, Count)>, Undecided> {
        let mut pods = Vec::new();
        if self.owner.is_some() || self.is_idle {
            return Ok(pods);
        }
        for (pod, count) in &self.pod_sets {
            let claimed = ResourceClaimTemplate::charge_of(&pod.templates, pod.eligible, assessor)?;
            pods.push((claimed + &pod.requests + &pod.shares, *count));
        }
        Ok(pods)
    }
}

impl Workload for Templated {
    fn assess(&self, assessor: Assessor) -> Result<Assessment, Undecided> {
        let mut assessment = Assessment::from(Demand {
            priority: self.priority,
            queued: self.queued,
            ..Demand::default()
        });
        for (pod, count) in self.pods(assessor)? {
            assessment.add_part(count.scaling(&pod));
        }
        Ok(assessment)
    }

    fn scaled_to(&self, replicas: u64) -> Option<Box<dyn Workload>> {
        let mut scaled = self.clone();
        for (_, count) in &mut scaled.pod_sets {
            count.scale_to(replicas);
        }
        Some(Box::new(scaled))
    }

    fn owner(&self) -> Option<&Arc<Owner>> {
        self.owner.as_ref()
    }

    fn rollouts(&self, assessor: Assessor) -> Result<Vec<Rollout>, Undecided> {
        if !self.surges {
            return Ok(Vec::new());
        }
        let rollout = |(pod, count): (Amount, Count)| Rollout {
            part: None,
            strategy: "strategy",
            pod,
            replicas: count.pods(),
        };
        Ok(self.pods(assessor)?.into_iter().map(rollout).collect())
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodTemplate {
    metadata: Meta,
    spec: PodSpec,
}

struct TemplatedProjector {
    kind: TemplatedKind,
    gpu_settings: GpuSettings,
    owner_kinds: Vec<OwnerKind>,
}

impl TemplatedProjector {
    fn read_pod_sets(
        &self,
        object: &Object,
        reader: &dyn PodSetReader,
        declared: &mut Templated,
    ) -> Result<(), DecodeError> {
        match size::check_spec(object) {
            // It may have no GPUs at all, and its Pods are checked anyway.
            Err(_) if self.gpu_settings.counts_pods => return Ok(()),
            checked => checked?,
        }
        let mut priority = Priority::labelled(&object.meta);
        for pod_set in reader.pod_sets(object)? {
            let template: PodTemplate = decode_tree(&pod_set.path, pod_set.template)?;
            let pod = PodDemand::new(&template.metadata, &template.spec, &self.gpu_settings);
            if pod.may_have_gpus() {
                priority = priority.or(Priority::labelled(&template.metadata));
                declared.pod_sets.push((pod, pod_set.count));
            }
        }
        size::check_kept(declared.pod_sets.iter().map(|(pod, _)| pod.size()).sum())?;
        declared.pod_sets.shrink_to_fit();
        declared.priority = priority.unwrap_or_default();
        declared.is_idle = !declared.pod_sets.is_empty() && reader.is_idle(object)?;
        Ok(())
    }
}

impl Projector for TemplatedProjector {
    fn project(&self, object: &Object) -> Result<Option<Data>, DecodeError> {
        let mut declared = Templated {
            owner: None,
            pod_sets: Vec::new(),
            is_idle: false,
            surges: self.kind.surges,
            priority: Priority::labelled(&object.meta).unwrap_or_default(),
            queued: object.meta.label(QUEUE_LABEL).is_some(),
        };
        if let Some(reader) = self.kind.reader {
            self.read_pod_sets(object, reader, &mut declared)?;
        }
        let has_gpus = !declared.pod_sets.is_empty();
        if !has_gpus && self.kind.kept == Kept::WithGpus {
            return Ok(None);
        }
        declared.owner = Owner::of(&object.meta, &self.owner_kinds);
        if !has_gpus && self.kind.kept == Kept::IfOwned && declared.owner.is_none() {
            return Ok(None);
        }
        Ok(Some(Box::new(declared)))
    }

    fn index_terms<'a>(&self, data: &'a dyn Any) -> Vec<&'a str> {
        let Some(declared) = data.downcast_ref::<Templated>() else {
            return Vec::new();
        };
        match &declared.owner {
            Some(owner) => vec![&owner.id.name],
            None => declared
                .pod_sets
                .iter()
                .flat_map(|(pod, _)| &pod.templates)
                .map(AsRef::as_ref)
                .collect(),
        }
    }
}

impl TemplatedKind {
    pub fn build(self, gpu_settings: &GpuSettings, owner_kinds: &[OwnerKind]) -> WorkloadKind {
        let projector = TemplatedProjector {
            kind: self,
            gpu_settings: gpu_settings.clone(),
            owner_kinds: owner_kinds.to_vec(),
        };
        let mut source = Source::sparse(self.resource, Box::leak(Box::new(projector)));
        source.metadata_only = self.reader.is_none();
        let mut kind = WorkloadKind::new::<Templated>(source, Priority::label_path());
        kind.role = self.reader.map_or(Role::Intermediate, Role::Templated);
        kind.has_scale = self.has_scale;
        if self.reader.is_some() {
            kind.references = vec![ResourceClaimTemplate::reference()];
        }
        kind
    }
}
