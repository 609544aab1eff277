//! Workloads that declare their Pods in templates, such as Deployments and Jobs.

use std::any::Any;
use std::sync::Arc;

use admitd_core::apis::kserve::QUEUE_LABEL;
use admitd_core::k8s::object::{DecodeError, Meta, Object, decode_tree};
use admitd_core::k8s::resource::Resource;
use admitd_core::store::{Data, Projector, Source, Undecided, size};
use serde::Deserialize;

use super::resource_claim::ClaimTemplate;
use crate::amount::Amount;
use crate::priority::Priority;
use crate::requests::pod_demand::PodDemand;
use crate::requests::pod_spec::Pod;
use crate::requests::settings::Rates;
use crate::workload::demand::{Assessment, Demand};
use crate::workload::kind::{Assessor, Role, Rollout, Workload, WorkloadKind};
use crate::workload::owner_reference::{Owner, OwnerKind};
use crate::workload::pod_sets::{Count, Layout};

/// Which objects of a kind the view keeps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kept {
    WithGpus,
    /// Also those without GPUs that are links.
    AsLink,
    Always,
}

/// A kind that a [`Layout`] describes.
#[derive(Clone, Copy)]
pub struct DeclaredKind {
    pub resource: &'static Resource,
    /// `None` if it declares nothing.
    pub layout: Option<&'static dyn Layout>,
    pub has_scale: bool,
    pub surges: bool,
    pub kept: Kept,
}

#[derive(Clone, Debug, PartialEq)]
struct Declared {
    /// With one it is a link, which is never charged.
    owner: Option<Arc<Owner>>,
    /// Only those that may have GPUs.
    groups: Vec<(PodDemand, Count)>,
    is_idle: bool,
    surges: bool,
    priority: Priority,
    queued: bool,
}

impl Declared {
    /// One Pod of each group that runs, and how many there are.
    fn pods(&self, assessor: Assessor) -> Result<Vec<(Amount, Count)>, Undecided> {
        let mut pods = Vec::new();
        if self.owner.is_some() || self.is_idle {
            return Ok(pods);
        }
        for (pod, count) in &self.groups {
            let claimed = ClaimTemplate::charge_of(&pod.templates, pod.eligible, assessor)?;
            pods.push((claimed + &pod.requests + &pod.shares, *count));
        }
        Ok(pods)
    }
}

impl Workload for Declared {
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
        for (_, count) in &mut scaled.groups {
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
    spec: Pod,
}

struct DeclaredProjector {
    kind: DeclaredKind,
    rates: Rates,
    owner_kinds: Vec<OwnerKind>,
}

impl DeclaredProjector {
    fn read_groups(&self, object: &Object, layout: &dyn Layout, declared: &mut Declared) -> Result<(), DecodeError> {
        match size::check_spec(object) {
            // It may have no GPUs at all, and its Pods are checked anyway.
            Err(_) if self.rates.counts_pods => return Ok(()),
            checked => checked?,
        }
        let mut priority = Priority::labelled(&object.meta);
        for group in layout.groups(object)? {
            let template: PodTemplate = decode_tree(&group.path, group.template)?;
            let pod = PodDemand::new(&template.metadata, &template.spec, &self.rates);
            if pod.may_have_gpus() {
                priority = priority.or(Priority::labelled(&template.metadata));
                declared.groups.push((pod, group.count));
            }
        }
        size::check_kept(declared.groups.iter().map(|(pod, _)| pod.size()).sum())?;
        declared.groups.shrink_to_fit();
        declared.priority = priority.unwrap_or_default();
        declared.is_idle = !declared.groups.is_empty() && layout.is_idle(object)?;
        Ok(())
    }
}

impl Projector for DeclaredProjector {
    fn project(&self, object: &Object) -> Result<Option<Data>, DecodeError> {
        let mut declared = Declared {
            owner: None,
            groups: Vec::new(),
            is_idle: false,
            surges: self.kind.surges,
            priority: Priority::labelled(&object.meta).unwrap_or_default(),
            queued: object.meta.label(QUEUE_LABEL).is_some(),
        };
        if let Some(layout) = self.kind.layout {
            self.read_groups(object, layout, &mut declared)?;
        }
        let has_gpus = !declared.groups.is_empty();
        if !has_gpus && self.kind.kept == Kept::WithGpus {
            return Ok(None);
        }
        declared.owner = Owner::of(&object.meta, &self.owner_kinds);
        if !has_gpus && self.kind.kept == Kept::AsLink && declared.owner.is_none() {
            return Ok(None);
        }
        Ok(Some(Box::new(declared)))
    }

    fn index_terms<'a>(&self, data: &'a dyn Any) -> Vec<&'a str> {
        let Some(declared) = data.downcast_ref::<Declared>() else {
            return Vec::new();
        };
        match &declared.owner {
            Some(owner) => vec![&owner.id.name],
            None => declared
                .groups
                .iter()
                .flat_map(|(pod, _)| &pod.templates)
                .map(AsRef::as_ref)
                .collect(),
        }
    }
}

impl DeclaredKind {
    pub fn build(self, rates: &Rates, owner_kinds: &[OwnerKind]) -> WorkloadKind {
        let projector = DeclaredProjector {
            kind: self,
            rates: rates.clone(),
            owner_kinds: owner_kinds.to_vec(),
        };
        let mut source = Source::sparse(self.resource, Box::leak(Box::new(projector)));
        source.metadata_only = self.layout.is_none();
        let mut kind = WorkloadKind::new::<Declared>(source, Priority::label_path());
        kind.role = self.layout.map_or(Role::Link, Role::Declared);
        kind.has_scale = self.has_scale;
        if self.layout.is_some() {
            kind.references = vec![ClaimTemplate::reference()];
        }
        kind
    }
}
