//! Pods that may have GPUs.

pub(crate) mod binding;

use std::any::Any;
use std::sync::Arc;

use admitd_core::apis::kserve::QUEUE_LABEL;
use admitd_core::k8s::core::PODS;
use admitd_core::k8s::object::{DecodeError, Meta, Object};
use admitd_core::store::{Data, Projector, Source, Undecided, size};
use jiff::Timestamp;
use serde::Deserialize;

use self::binding::Binding;
use super::resource_claim::ResourceClaimTemplate;
use crate::priority::Priority;
use crate::requests::pod_demand::PodDemand;
use crate::requests::pod_spec::{PodClaim, PodSpec};
use crate::requests::settings::GpuSettings;
use crate::workload::demand::{Assessment, Demand};
use crate::workload::kind::{Assessor, Role, Workload, WorkloadKind};
use crate::workload::owner_reference::{Owner, OwnerKind};

/// A Pod that may have GPUs, or may own Pods that do. A finished Pod is charged nothing, and is kept for the meter.
#[derive(Clone, Debug, PartialEq)]
pub struct LivePod {
    pub demand: PodDemand,
    /// The claims that its status gives for its templates.
    generated_claims: Box<[Box<str>]>,
    pub owner: Option<Arc<Owner>>,
    /// The end of the grace period, if the Pod is being deleted.
    pub ends_at: Option<Timestamp>,
    has_finished: bool,
    /// The Pod's Node and times, if it is bound and may have GPUs.
    pub binding: Option<Binding>,
    priority: Priority,
    queued: bool,
}

impl LivePod {
    fn new(object: &Object, demand: PodDemand, status: Status, owner: Option<Arc<Owner>>) -> Self {
        let meta = &object.meta;
        let has_finished = status.has_finished();
        let statuses = status.resource_claim_statuses.into_iter();
        Self {
            has_finished,
            binding: demand
                .may_have_gpus()
                .then(|| Binding::of(object, has_finished))
                .flatten(),
            generated_claims: statuses.filter_map(|entry| entry.resource_claim_name).collect(),
            demand,
            owner,
            ends_at: meta.deletion_timestamp.as_ref().and_then(|text| text.parse().ok()),
            priority: Priority::labelled(meta).unwrap_or_default(),
            queued: meta.label(QUEUE_LABEL).is_some(),
        }
    }

    pub fn is_live(&self, now: Timestamp) -> bool {
        !self.has_finished && self.ends_at.is_none_or(|ends_at| now < ends_at)
    }

    /// The claims whose devices it gets.
    pub fn claims(&self) -> impl Iterator<Item = &str> {
        self.demand
            .claims
            .iter()
            .chain(&self.generated_claims)
            .map(AsRef::as_ref)
    }
}

impl Workload for LivePod {
    fn assess(&self, _: Assessor) -> Result<Assessment, Undecided> {
        let demand = Demand {
            priority: self.priority,
            queued: self.queued,
            ..Demand::default()
        };
        Ok(demand.into())
    }

    fn owner(&self) -> Option<&Arc<Owner>> {
        self.owner.as_ref()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    spec: PodSpec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    resource_claim_statuses: Vec<PodClaim>,
}

impl Status {
    fn has_finished(&self) -> bool {
        matches!(&*self.phase, "Succeeded" | "Failed")
    }
}

/// Whether the Pod belongs to a StatefulSet outside a LeaderWorkerSet. Only a LeaderWorkerSet's Pods own others.
fn is_of_plain_stateful_set(meta: &Meta) -> bool {
    meta.label("statefulset.kubernetes.io/pod-name").is_some()
        && meta.label("leaderworkerset.sigs.k8s.io/name").is_none()
}

struct PodProjector {
    gpu_settings: GpuSettings,
    owner_kinds: Vec<OwnerKind>,
    /// The kinds whose Pods may own others in turn, and so are kept without GPUs too.
    leader_kinds: Vec<OwnerKind>,
}

impl Projector for PodProjector {
    fn project(&self, object: &Object) -> Result<Option<Data>, DecodeError> {
        // Updates are not checked, so nothing that they can add may make a Pod unreadable, and thus free.
        let Fields { spec, status } = object.pick()?;

        let meta = &object.meta;
        let demand = PodDemand::new(meta, &spec, &self.gpu_settings);
        // A Pod that has finished is charged nothing, and so is never unreadable.
        if status.has_finished() && size::check_kept(demand.size()).is_err() {
            return Ok(None);
        }
        size::check_kept(demand.size())?;
        if !demand.may_have_gpus() && is_of_plain_stateful_set(meta) {
            return Ok(None);
        }
        let owner_kinds = if demand.may_have_gpus() {
            &self.owner_kinds
        } else {
            &self.leader_kinds
        };
        let owner = Owner::of(&object.meta, owner_kinds);
        if !demand.may_have_gpus() && owner.is_none() {
            return Ok(None);
        }
        let pod = LivePod::new(object, demand, status, owner);
        let matters = !pod.has_finished || pod.binding.is_some();
        Ok(matters.then(|| Box::new(pod) as Data))
    }

    fn index_terms<'a>(&self, data: &'a dyn Any) -> Vec<&'a str> {
        let Some(pod) = data.downcast_ref::<LivePod>().filter(|pod| !pod.has_finished) else {
            return Vec::new();
        };
        let owner = pod.owner.iter().map(|owner| &*owner.id.name);
        let templates = pod.demand.templates.iter().map(AsRef::as_ref);
        owner.chain(templates).chain(pod.claims()).collect()
    }
}

pub fn kind(gpu_settings: &GpuSettings, owner_kinds: &[OwnerKind], leader_kinds: Vec<OwnerKind>) -> WorkloadKind {
    let projector = PodProjector {
        gpu_settings: gpu_settings.clone(),
        owner_kinds: owner_kinds.to_vec(),
        leader_kinds,
    };
    let source = Source::sparse(&PODS, Box::leak(Box::new(projector)));
    let mut kind = WorkloadKind::new::<LivePod>(source, Priority::label_path());
    kind.role = Role::Pod;
    kind.references = vec![ResourceClaimTemplate::reference()];
    kind
}
