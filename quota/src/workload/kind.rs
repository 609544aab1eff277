//! What the quota code needs to know of a kind of workload. It names none itself.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use admitd_core::k8s::resource::Key;
use admitd_core::store::{Projection, Reader, Source, Store, Undecided};

use super::about::About;
use super::demand::Assessment;
use super::owner_reference::{ObjectId, Owner};
use super::pod_sets::PodSetReader;
use super::switch::Switch;
use crate::amount::Amount;
use crate::requests::hardware::Hardware;
use crate::requests::settings::GpuSettings;

/// The index term of a workload that may use an object without naming it.
pub(crate) const UNNAMED: &str = "";

/// Something that runs on GPUs.
pub trait Workload {
    /// The workload's demand as its spec has it, given the objects that it refers to.
    fn declare(&self, assessor: Assessor) -> Result<Assessment, Undecided>;

    /// The same, after its label has had its say on what is preemptible.
    fn assess(&self, assessor: Assessor) -> Result<Assessment, Undecided> {
        let mut assessment = self.declare(assessor)?;
        let marks = &mut assessment.demand.marks;
        marks.is_labelled &= assessor.hardware.settings.max_grace_seconds.is_some();
        Ok(if marks.is_labelled {
            assessment.into_preemptible()
        } else {
            assessment
        })
    }

    /// An object that the workload names, that may give it GPUs, and that does not exist, such as `Model "llama"`.
    /// A service that states its own GPUs is taken at its word.
    fn missing_reference(&self, assessor: Assessor) -> Option<String> {
        let Assessment { demand, stalled_on, .. } = self.declare(assessor).ok()?;
        stalled_on.filter(|_| demand.charge.is_zero())
    }

    /// This workload after a write to its `/scale`.
    fn scaled_to(&self, _replicas: u64) -> Option<Box<dyn Workload>> {
        None
    }

    /// The workload's controller, if that is of a counted kind.
    fn owner(&self) -> Option<&Arc<Owner>> {
        None
    }

    fn about(&self) -> Option<&About> {
        None
    }

    /// The CronJob that made this workload. Each of its Jobs is checked by itself, but the bill has one line for all.
    fn scheduled_by(&self) -> Option<&ObjectId> {
        None
    }

    /// The parts that replace their Pods as a Deployment does.
    fn rollouts(&self, _assessor: Assessor) -> Result<Vec<Rollout>, Undecided> {
        Ok(Vec::new())
    }
}

/// A part of a workload that starts a new Pod before it stops an old one, unless its strategy says otherwise.
pub struct Rollout {
    /// The part's key in `spec`. `None` is `spec` itself.
    pub part: Option<&'static str>,
    /// The key of its strategy in that part.
    pub strategy: &'static str,
    pub upgrade: Upgrade,
    /// The charge of one replica.
    pub pod: Amount,
    pub replicas: u64,
}

/// The kind whose way of replacing Pods a [`Rollout`] has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Upgrade {
    Deployment,
    LeaderWorkerSet,
    RayService,
    ArgoRollout,
}

/// The way in which the objects of a kind count.
#[derive(Clone, Copy)]
pub enum Role {
    /// A model service, which is always top-level.
    Service,
    /// A kind with Pod templates, such as a Job.
    Templated(&'static dyn PodSetReader),
    /// A kind that declares no Pods, and only stands between an owner and what it owns, such as a Knative Revision.
    Intermediate,
    Pod,
    ResourceClaim,
}

/// The settings and the objects that a workload's demand depends on.
#[derive(Clone, Copy)]
pub struct Assessor<'a> {
    /// The workload's namespace.
    pub namespace: &'a str,
    pub hardware: Hardware<'a>,
    pub read: Reader<'a>,
}

type Equality = fn(&dyn Any, &dyn Any) -> bool;

pub(crate) fn equality<T: Any + PartialEq>(one: &dyn Any, other: &dyn Any) -> bool {
    one.downcast_ref::<T>() == other.downcast_ref::<T>()
}

/// A row of the table of kinds: where the workloads of one kind come from, and what else their charge reads.
pub struct WorkloadKind {
    /// The kind's resource, as `plural.group`.
    pub name: &'static str,
    pub role: Role,
    /// The table of the kind's objects, which are indexed by the names of what they refer to.
    pub source: Source,
    pub references: Vec<Reference>,
    /// The operator's own settings, which bear on every workload of the kind.
    pub(crate) operator_settings: Vec<Source>,
    /// The namespace whose objects serve workloads in all others.
    pub(crate) shared_namespace: fn(&GpuSettings, Reader) -> Option<String>,
    /// The field that gives a workload its priority.
    pub(crate) priority_path: String,
    /// Whether the kind has the subresource `scale`. Its workloads then implement [`Workload::scaled_to`].
    pub has_scale: bool,
    /// How a workload is turned off, if there is a safe way.
    pub switch: Option<Switch>,
    /// Whether the kind serves a model, and so may be busy in bursts.
    pub is_model_service: bool,
    /// The kinds that a service's operator makes, Pods aside.
    pub(crate) owns: &'static [&'static str],
    pub(crate) equal: Equality,
    downcast: fn(&dyn Any) -> Option<&dyn Workload>,
}

/// A kind of object that workloads build on, such as a Model.
#[derive(Debug)]
pub struct Reference {
    pub source: Source,
    /// The field that a denial points at.
    pub path: &'static str,
    /// Whether workloads cannot start without the object, so that creating it is all growth.
    pub is_prerequisite: bool,
    /// Whether the object of this name may be used by workloads that do not name it.
    pub may_be_implied: fn(&str) -> bool,
    pub equal: Equality,
}

impl Reference {
    pub fn to<T: Projection + PartialEq>() -> Self {
        Self {
            source: Source::of::<T>(),
            path: "spec",
            is_prerequisite: false,
            may_be_implied: |_| false,
            equal: equality::<T>,
        }
    }
}

impl WorkloadKind {
    /// A kind whose objects come from `source`, as `W`s, and refer to nothing. It is meant to last for ever.
    pub fn new<W: Workload + Any + PartialEq>(source: Source, priority_path: impl Into<String>) -> Self {
        Self {
            name: source.resource.to_string().leak(),
            role: Role::Service,
            source,
            references: Vec::new(),
            operator_settings: Vec::new(),
            shared_namespace: |_, _| None,
            priority_path: priority_path.into(),
            has_scale: false,
            switch: None,
            is_model_service: true,
            owns: &[],
            equal: equality::<W>,
            downcast: |data| Some(data.downcast_ref::<W>()?),
        }
    }

    /// Everything that its charges depend on.
    pub fn sources(&self) -> impl Iterator<Item = Source> {
        let references = self.references.iter().map(|reference| reference.source);
        [self.source]
            .into_iter()
            .chain(references)
            .chain(self.operator_settings.iter().copied())
    }

    /// Whether the kind's objects have GPUs themselves, and do not only declare them.
    pub fn is_pod_or_claim(&self) -> bool {
        matches!(self.role, Role::Pod | Role::ResourceClaim)
    }

    /// Whether the kind's controller stops its Pods on request, without counting them as failed.
    pub fn can_be_suspended(&self) -> bool {
        matches!(self.switch, Some(Switch::Suspend(_))) && matches!(self.role, Role::Templated(_))
    }

    /// The kind's reference to the objects of `source`, if it has one.
    pub(crate) fn reference_to(&self, source: &Source) -> Option<&Reference> {
        self.references.iter().find(|reference| reference.source == *source)
    }

    /// The workload in a projection of its source.
    pub fn workload<'a>(&self, data: &'a dyn Any) -> Option<&'a dyn Workload> {
        (self.downcast)(data)
    }

    /// The workloads whose charge may depend on the object `name` of `reference`, in one namespace or in all.
    pub(crate) fn dependents(
        &self,
        store: &Store,
        reference: &Reference,
        name: &str,
        namespace: Option<&str>,
    ) -> Vec<Key> {
        let Some(table) = store.table(&self.source) else {
            return Vec::new();
        };
        let mut keys = table.indexed(name, namespace);
        if (reference.may_be_implied)(name) {
            keys.extend(table.indexed(UNNAMED, namespace));
            keys.sort();
            keys.dedup();
        }
        keys
    }
}

impl PartialEq for WorkloadKind {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source
    }
}

impl Eq for WorkloadKind {}

impl fmt::Debug for WorkloadKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
