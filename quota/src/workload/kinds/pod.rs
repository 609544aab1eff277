//! Pods that may have GPUs.

pub(crate) mod binding;
pub mod stopping;

use std::any::Any;
use std::sync::Arc;

use admitd_core::k8s::core::PODS;
use admitd_core::k8s::object::{DecodeError, Meta, Object};
use admitd_core::store::{Data, Projector, Source, Undecided};
use jiff::Timestamp;
use serde::Deserialize;

use self::binding::Binding;
use self::stopping::Stopping;
use super::resource_claim::ResourceClaimTemplate;
use crate::priority::Priority;
use crate::requests::exporter::{EXPORTER, ExporterPod};
use crate::requests::hardware::{Hardware, Placed};
use crate::requests::node_index::NodeIndex;
use crate::requests::pod_demand::{MAX_CLAIMS, PodDemand, kept_names};
use crate::requests::pod_spec::{PodClaim, PodSpec};
use crate::requests::settings::GpuSettings;
use crate::workload::about::About;
use crate::workload::demand::{Assessment, Demand, Queueing};
use crate::workload::kind::{Assessor, Role, Workload, WorkloadKind};
use crate::workload::owner_reference::{Owner, OwnerKind};
use crate::workload::preemptible::PodMarks;

/// The scheduling gate behind which a Pod waits for room under its quotas.
pub const QUOTA_GATE: &str = "admitd.dev/quota";
/// The scheduling gate behind which a Pod waits in a queue of Kueue's.
const KUEUE_GATE: &str = "kueue.x-k8s.io/admission";

/// The labels that tell the Pods of one version of a StatefulSet or a LeaderWorkerSet from those of another.
const REVISION_LABELS: [&str; 2] = [
    "leaderworkerset.sigs.k8s.io/template-revision-hash",
    "controller-revision-hash",
];

/// A Pod that may have GPUs, or may own Pods that do. A finished Pod is charged nothing, and is kept for the meter.
#[derive(Clone, Debug, PartialEq)]
pub struct LivePod {
    pub demand: PodDemand,
    /// The claims that its status gives for its templates.
    pub(crate) generated_claims: Box<[Box<str>]>,
    pub owner: Option<Arc<Owner>>,
    pub node: Option<Box<str>>,
    pub gates: Gates,
    pub marks: PodMarks,
    /// `None` if the Pod is part of a workload.
    about: Option<Box<About>>,
    pub created: Timestamp,
    /// The end of the grace period, if the Pod is being deleted.
    pub ends_at: Option<Timestamp>,
    /// A long time that the kubelet gives the containers to stop.
    pub stopping: Option<Box<Stopping>>,
    has_finished: bool,
    /// The Pod's times on its Node, if it is bound and may have GPUs.
    pub binding: Option<Binding>,
    pub revision: Option<Box<str>>,
    priority: Priority,
    queued: Option<Queueing>,
}

/// The scheduling gates of a Pod. No scheduler looks at a Pod that has any, and none can be added later.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Gates {
    pub quota: bool,
    pub kueue: bool,
    pub others: bool,
}

impl Gates {
    fn of(gates: &[Gate]) -> Self {
        let names = || gates.iter().map(|gate| gate.name.as_str());
        Self {
            quota: names().any(|name| name == QUOTA_GATE),
            kueue: names().any(|name| name == KUEUE_GATE),
            others: names().any(|name| name != QUOTA_GATE && name != KUEUE_GATE),
        }
    }

    pub fn is_empty(self) -> bool {
        self == Self::default()
    }
}

impl LivePod {
    /// Whether the Pod's containers may be running, now or later.
    ///
    /// A tenant can date a `deletionTimestamp` back, while the kubelet lets the containers run on. So the end of the
    /// grace period counts only where no kubelet will say that they have stopped.
    pub fn is_live(&self, now: Timestamp, nodes: &NodeIndex) -> bool {
        !self.has_finished && (self.ends_at.is_none_or(|ends_at| now < ends_at) || self.is_on_ready_node(nodes))
    }

    pub fn without_quota_gate(&self) -> Self {
        let mut pod = self.clone();
        pod.gates.quota = false;
        pod
    }

    pub fn is_on_ready_node(&self, nodes: &NodeIndex) -> bool {
        self.node
            .as_ref()
            .and_then(|name| nodes.get(name))
            .is_some_and(|node| node.is_ready)
    }

    /// The hardware of the Pod's Node, or else all that the Pod may get.
    pub fn placed<'a>(&self, hardware: Hardware<'a>) -> Placed<'a> {
        self.node
            .as_ref()
            .and_then(|name| hardware.on_node(name))
            .unwrap_or_else(|| self.demand.placed(hardware))
    }

    /// Whether the Pod names the claim, or has more claims than are kept.
    pub fn may_name(&self, claim: &str) -> bool {
        self.claims().any(|name| name == claim) || self.claims().count() >= MAX_CLAIMS
    }

    /// The claims whose devices the Pod gets, but for the one that may stand behind its resource requests.
    pub fn claims(&self) -> impl Iterator<Item = &str> {
        self.demand
            .claims
            .iter()
            .chain(&self.generated_claims)
            .map(AsRef::as_ref)
    }
}

impl Workload for LivePod {
    fn about(&self) -> Option<&About> {
        self.about.as_deref()
    }

    fn declare(&self, _: Assessor) -> Result<Assessment, Undecided> {
        let demand = Demand {
            priority: self.priority,
            queued: self.queued,
            ..Demand::default()
        };
        Ok(demand.into())
    }

    fn missing_reference(&self, assessor: Assessor) -> Option<String> {
        ResourceClaimTemplate::first_missing(&self.demand.templates, assessor)
    }

    fn owner(&self) -> Option<&Arc<Owner>> {
        self.owner.as_ref()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resources {
    spec: PodSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Scheduling {
    spec: SchedulingSpec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SchedulingSpec {
    node_name: Box<str>,
    scheduling_gates: Vec<Gate>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Gate {
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    resource_claim_statuses: Vec<PodClaim>,
}

/// Whether the Pod belongs to a StatefulSet outside a LeaderWorkerSet. Only a LeaderWorkerSet's Pods own others.
fn is_of_plain_stateful_set(meta: &Meta) -> bool {
    meta.label("statefulset.kubernetes.io/pod-name").is_some()
        && meta.label("leaderworkerset.sigs.k8s.io/name").is_none()
}

struct PodProjector {
    settings: GpuSettings,
    owner_kinds: Vec<OwnerKind>,
    /// The kinds whose Pods may own others in turn, and so are kept without GPUs too.
    leader_kinds: Vec<OwnerKind>,
}

impl Projector for PodProjector {
    /// No Pod that the API server stores is unreadable, however large it is, since that would make it free.
    fn project(&self, object: &Object) -> Result<Option<Data>, DecodeError> {
        let meta = &object.meta;
        let demand = PodDemand::new(meta, &object.pick::<Resources>()?.spec, &self.settings);
        let may_have_gpus = demand.may_have_gpus();
        let owner = Owner::of(
            meta,
            if may_have_gpus {
                &self.owner_kinds
            } else {
                &self.leader_kinds
            },
        );
        let may_own_pods = owner.is_some() && !is_of_plain_stateful_set(meta);
        // Whoever gave a Pod our gate, it must be let go.
        if !may_have_gpus && !may_own_pods && !object.spec_text().contains(QUOTA_GATE) {
            return Ok(ExporterPod::of(object, &self.settings.exporters).map(|exporter| Box::new(exporter) as Data));
        }

        let Scheduling { spec, status } = object.pick()?;
        let has_finished = matches!(&*status.phase, "Succeeded" | "Failed");
        let node = Some(spec.node_name).filter(|name| !name.is_empty());
        let runs_gpus = may_have_gpus && node.is_some();
        let binding = runs_gpus
            .then(|| Binding::of(object, has_finished, owner.is_some()))
            .flatten();
        if has_finished && binding.is_none() {
            return Ok(None);
        }
        let stopping = runs_gpus.then(|| Stopping::of(object)).flatten();
        let is_endless = stopping.as_ref().is_some_and(Stopping::is_endless);
        let time = |text: &Option<String>| text.as_ref()?.parse().ok();
        Ok(Some(Box::new(LivePod {
            demand: if node.is_some() { demand.bound() } else { demand },
            generated_claims: kept_names(
                status
                    .resource_claim_statuses
                    .iter()
                    .map(|entry| &entry.resource_claim_name),
            ),
            about: owner
                .is_none()
                .then(|| Box::new(About::of(meta, Some(&self.settings.owner_keys)))),
            owner,
            node,
            gates: Gates::of(&spec.scheduling_gates),
            marks: PodMarks::of(object, &self.settings),
            created: time(&meta.creation_timestamp).unwrap_or(Timestamp::MAX),
            ends_at: time(&meta.deletion_timestamp).map(|end| if is_endless { Timestamp::MAX } else { end }),
            stopping: stopping.map(Box::new),
            has_finished,
            binding,
            revision: REVISION_LABELS.iter().find_map(|key| meta.label(key)).map(Box::from),
            priority: Priority::labelled(meta).unwrap_or_default(),
            queued: Queueing::Gates.if_labelled(meta),
        })))
    }

    fn index_terms<'a>(&self, data: &'a dyn Any) -> Vec<&'a str> {
        let Some(pod) = data.downcast_ref::<LivePod>().filter(|pod| !pod.has_finished) else {
            return data.is::<ExporterPod>().then_some(EXPORTER).into_iter().collect();
        };
        let owner = pod.owner.iter().map(|owner| &*owner.id.name);
        owner
            .chain(pod.demand.templates.iter().chain(&pod.node).map(AsRef::as_ref))
            .collect()
    }
}

pub fn kind(settings: &GpuSettings, owner_kinds: &[OwnerKind], leader_kinds: Vec<OwnerKind>) -> WorkloadKind {
    let projector = PodProjector {
        settings: settings.clone(),
        owner_kinds: owner_kinds.to_vec(),
        leader_kinds,
    };
    let source = Source::sparse(&PODS, Box::leak(Box::new(projector)));
    let mut kind = WorkloadKind::new::<LivePod>(source, Priority::label_path());
    kind.role = Role::Pod;
    kind.references = vec![ResourceClaimTemplate::reference()];
    kind
}
