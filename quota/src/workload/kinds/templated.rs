//! Workloads that declare their Pods in templates, such as Deployments and Jobs.

use std::any::Any;
use std::sync::Arc;

use admitd_core::k8s::object::{DecodeError, Meta, Object, decode_tree};
use admitd_core::k8s::resource::Resource;
use admitd_core::store::{Data, Projector, Source, Undecided, size};
use serde::Deserialize;

use super::resource_claim::ResourceClaimTemplate;
use crate::amount::{Amount, count};
use crate::priority::Priority;
use crate::requests::pod_demand::PodDemand;
use crate::requests::pod_spec::PodSpec;
use crate::requests::settings::GpuSettings;
use crate::workload::about::About;
use crate::workload::demand::{Assessment, Demand, Queueing};
use crate::workload::kind::{Assessor, Reference, Role, Rollout, Upgrade, Workload, WorkloadKind, equality};
use crate::workload::owner_reference::{ObjectId, Owner, OwnerKind};
use crate::workload::pod_sets::stages::{self, Stage};
use crate::workload::pod_sets::{Count, PodSetReader};
use crate::workload::preemptible::{Marks, has_label};
use crate::workload::switch::Switch;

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
    /// `None` if the kind declares nothing.
    pub reader: Option<&'static dyn PodSetReader>,
    pub has_scale: bool,
    pub upgrade: Option<Upgrade>,
    pub kept: Kept,
    pub queueing: Option<Queueing>,
    pub starts_whole: bool,
    pub switch: Option<Switch>,
    pub is_model_service: bool,
}

#[derive(Clone, Debug, PartialEq)]
struct Templated {
    /// The controller. A workload that has one is never charged itself.
    owner: Option<Arc<Owner>>,
    cron_job: Option<Arc<Owner>>,
    /// The Pod sets that may have GPUs.
    pod_sets: Vec<(PodDemand, Count, Stage)>,
    /// The positions among those of the ones whose template is labelled as preemptible.
    preemptible_sets: Vec<usize>,
    borrowed: Option<Box<BorrowedTemplate>>,
    is_idle: bool,
    upgrade: Option<Upgrade>,
    priority: Priority,
    queued: Option<Queueing>,
    starts_whole: bool,
    marks: Marks,
    about: About,
}

/// The template of the Deployment that an Argo Rollout names in `workloadRef`.
#[derive(Clone, Debug, PartialEq)]
struct BorrowedTemplate {
    deployments: Source,
    name: Box<str>,
    count: Count,
}

impl Templated {
    /// The GPUs of one Pod of each Pod set that runs, and the number of its Pods.
    fn pods(&self, assessor: Assessor) -> Result<Vec<(Amount, Count, Stage)>, Undecided> {
        // Kueue's backlog must not fill the quota, so such a workload is charged only the Pods that Kueue lets go.
        let is_left_to_kueue = assessor.hardware.settings.defer_to_kueue && self.queued == Some(Queueing::Gates);
        if self.owner.is_some() || self.is_idle || is_left_to_kueue {
            return Ok(Vec::new());
        }
        let mut pod_sets: Vec<_> = self
            .pod_sets
            .iter()
            .map(|(pod, count, stage)| (pod, *count, *stage))
            .collect();
        if let Some(BorrowedTemplate {
            deployments,
            name,
            count,
        }) = self.borrowed.as_deref()
            && let Some(deployment) = assessor.read.get_from::<Self>(*deployments, assessor.namespace, name)?
        {
            pod_sets.extend(deployment.pod_sets.iter().map(|(pod, _, stage)| (pod, *count, *stage)));
        }
        let mut pods = Vec::new();
        for (pod, count, stage) in pod_sets {
            let placed = pod.placed(assessor.hardware);
            let claimed = ResourceClaimTemplate::charge_of(&pod.templates, placed, assessor)?;
            pods.push((claimed + pod.charge(placed), count, stage));
        }
        Ok(pods)
    }
}

impl Workload for Templated {
    fn about(&self) -> Option<&About> {
        Some(&self.about)
    }

    fn declare(&self, assessor: Assessor) -> Result<Assessment, Undecided> {
        let mut assessment = Assessment::from(Demand {
            priority: self.priority,
            queued: self.queued,
            starts_whole: self.starts_whole,
            marks: self.marks,
            ..Demand::default()
        });
        let mut pods = self.pods(assessor)?;
        if !pods.is_empty() && !self.preemptible_sets.is_empty() {
            let mut stages: Vec<_> = pods.iter().map(|(_, _, stage)| (*stage, Amount::default())).collect();
            for &index in &self.preemptible_sets {
                let (pod, count, _) = &mut pods[index];
                stages[index].1 = std::mem::take(pod).times(count.pods());
            }
            assessment.demand.preemptible = stages::peak(&stages);
        }
        for (pod, count, _) in &pods {
            assessment.add_part(count.scaling(pod));
        }
        if pods.iter().any(|(_, _, stage)| stage.waits()) {
            let stages: Vec<_> = pods
                .iter()
                .map(|(pod, count, stage)| (*stage, pod.times(count.pods())))
                .collect();
            assessment.demand.charge = stages::peak(&stages);
            assessment.scaling = None;
        }
        Ok(assessment)
    }

    fn missing_reference(&self, assessor: Assessor) -> Option<String> {
        let mut pod_sets = self.pod_sets.iter().filter(|_| !self.is_idle);
        pod_sets.find_map(|(pod, ..)| ResourceClaimTemplate::first_missing(&pod.templates, assessor))
    }

    fn scaled_to(&self, replicas: u64) -> Option<Box<dyn Workload>> {
        let mut scaled = self.clone();
        let counts = scaled.pod_sets.iter_mut().map(|(_, count, _)| count);
        for count in counts.chain(scaled.borrowed.as_mut().map(|borrowed| &mut borrowed.count)) {
            count.scale_to(replicas);
        }
        Some(Box::new(scaled))
    }

    fn owner(&self) -> Option<&Arc<Owner>> {
        self.owner.as_ref()
    }

    fn scheduled_by(&self) -> Option<&ObjectId> {
        self.cron_job.as_ref().map(|cron_job| &cron_job.id)
    }

    fn rollouts(&self, assessor: Assessor) -> Result<Vec<Rollout>, Undecided> {
        let Some(upgrade) = self.upgrade else {
            return Ok(Vec::new());
        };
        let pods = self.pods(assessor)?;
        let total: Amount = pods.iter().map(|(pod, count, _)| pod.times(count.pods())).sum();
        let replicas = pods.first().map_or(0, |(_, count, _)| count.replicas());
        let (strategy, replicas) = match upgrade {
            Upgrade::Deployment | Upgrade::ArgoRollout => ("strategy", replicas),
            Upgrade::LeaderWorkerSet => ("rolloutStrategy", replicas),
            Upgrade::RayService => ("upgradeStrategy", 1),
        };
        Ok(vec![Rollout {
            part: None,
            strategy,
            upgrade,
            pod: total.divided_by(replicas),
            replicas,
        }])
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodTemplate {
    metadata: Meta,
    spec: PodSpec,
}

/// The other kinds that the objects of a templated kind may name.
#[derive(Clone)]
pub struct Related {
    pub owners: Vec<OwnerKind>,
    pub cron_jobs: OwnerKind,
    /// The table of Deployments, for a kind that has `workloadRef`.
    pub deployments: Option<Source>,
}

struct TemplatedProjector {
    kind: TemplatedKind,
    settings: GpuSettings,
    related: Related,
}

impl TemplatedProjector {
    fn read_pod_sets(
        &self,
        object: &Object,
        reader: &dyn PodSetReader,
        workload: &mut Templated,
    ) -> Result<(), DecodeError> {
        match size::check_spec(object) {
            // It may have no GPUs at all, and its Pods are checked anyway.
            Err(_) if self.settings.counts_pods => return Ok(()),
            checked => checked?,
        }
        let mut priority = Priority::labelled(&object.meta);
        let mut queued = Some(Queueing::Gates);
        for (index, pod_set) in reader.pod_sets(object)?.into_iter().enumerate() {
            let template: PodTemplate = decode_tree(&pod_set.path, pod_set.template)?;
            let pod = PodDemand::new(&template.metadata, &template.spec, &self.settings);
            if pod.may_have_gpus() {
                priority = priority.or(Priority::labelled(&template.metadata));
                // Kueue also gates each labelled Pod of a workload that it does not manage.
                queued = queued.and_then(|gates| gates.if_labelled(&template.metadata));
                if has_label(&template.metadata) && self.settings.max_grace_seconds.is_some() {
                    workload.preemptible_sets.push(workload.pod_sets.len());
                }
                workload
                    .pod_sets
                    .push((pod, pod_set.count, Stage::new(index, pod_set.starts_after)));
            }
        }
        size::check_kept(workload.pod_sets.iter().map(|(pod, ..)| pod.size()).sum())?;
        workload.pod_sets.shrink_to_fit();
        workload.priority = priority.unwrap_or_default();
        if !workload.pod_sets.is_empty() {
            workload.is_idle = reader.is_idle(object)?;
            workload.queued = workload.queued.or(queued);
        }
        Ok(())
    }

    fn borrowed_template(&self, object: &Object) -> Result<Option<BorrowedTemplate>, DecodeError> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Spec {
            workload_ref: Option<WorkloadRef>,
            replicas: Option<i64>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct WorkloadRef {
            kind: String,
            name: Box<str>,
        }

        let Some(deployments) = self.related.deployments else {
            return Ok(None);
        };
        let Spec { workload_ref, replicas } = object.spec()?;
        let Some(WorkloadRef { name, .. }) = workload_ref.filter(|named| named.kind == deployments.resource.kind)
        else {
            return Ok(None);
        };
        size::check_kept(name.len())?;
        Ok(Some(BorrowedTemplate {
            deployments,
            name,
            count: Count::scaled(replicas.map_or(1, count)),
        }))
    }
}

impl Projector for TemplatedProjector {
    fn project(&self, object: &Object) -> Result<Option<Data>, DecodeError> {
        let meta = &object.meta;
        let mut workload = Templated {
            owner: Owner::of(meta, &self.related.owners),
            cron_job: Owner::of(meta, std::slice::from_ref(&self.related.cron_jobs)),
            pod_sets: Vec::new(),
            preemptible_sets: Vec::new(),
            starts_whole: self.kind.starts_whole,
            marks: Marks::of(meta),
            about: About::of(meta, Some(&self.settings.owner_keys)).with_claims_of(object),
            borrowed: self.borrowed_template(object)?.map(Box::new),
            is_idle: false,
            upgrade: self.kind.upgrade,
            priority: Priority::labelled(meta).unwrap_or_default(),
            queued: self.kind.queueing.and_then(|queueing| queueing.if_labelled(meta)),
        };
        if let Some(reader) = self.kind.reader {
            self.read_pod_sets(object, reader, &mut workload)?;
        }
        let has_gpus = !workload.pod_sets.is_empty() || workload.borrowed.is_some();
        let is_kept = match self.kind.kept {
            Kept::WithGpus => has_gpus,
            Kept::IfOwned => has_gpus || workload.owner.is_some(),
            Kept::Always => true,
        };
        Ok(is_kept.then(|| Box::new(workload) as Data))
    }

    fn index_terms<'a>(&self, data: &'a dyn Any) -> Vec<&'a str> {
        let Some(workload) = data.downcast_ref::<Templated>() else {
            return Vec::new();
        };
        if let Some(owner) = &workload.owner {
            return vec![&owner.id.name];
        }
        let templates = workload.pod_sets.iter().flat_map(|(pod, ..)| &pod.templates);
        templates
            .chain(workload.borrowed.iter().map(|borrowed| &borrowed.name))
            .map(AsRef::as_ref)
            .collect()
    }
}

impl TemplatedKind {
    pub fn build(self, settings: &GpuSettings, related: Related) -> WorkloadKind {
        let to_deployments = related.deployments.map(|source| Reference {
            source,
            equal: equality::<Templated>,
            ..ResourceClaimTemplate::reference()
        });
        let projector = TemplatedProjector {
            kind: self,
            settings: settings.clone(),
            related,
        };
        let mut source = Source::sparse(self.resource, Box::leak(Box::new(projector)));
        source.metadata_only = self.reader.is_none();
        let mut kind = WorkloadKind::new::<Templated>(source, Priority::label_path());
        kind.role = self.reader.map_or(Role::Intermediate, Role::Templated);
        kind.has_scale = self.has_scale;
        kind.switch = self.switch;
        kind.is_model_service = self.is_model_service;
        if self.reader.is_some() {
            kind.references = [ResourceClaimTemplate::reference()]
                .into_iter()
                .chain(to_deployments)
                .collect();
        }
        kind
    }
}
