//! All that a quota looks at in one version of a workload.

use admitd_core::apis::kserve::QUEUE_LABEL;
use admitd_core::k8s::object::Meta;

use super::preemptible::Marks;
use crate::amount::Amount;
use crate::priority::Priority;

/// A workload's GPUs, and the other facts that a quota checks.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Demand {
    /// The workload's regular GPUs at its largest.
    pub charge: Amount,
    /// The same of its preemptible GPUs.
    pub preemptible: Amount,
    /// Whether the workload's Pods are of no use without each other, unlike the replicas of a Deployment.
    pub starts_whole: bool,
    pub marks: Marks,
    /// How important it is.
    pub priority: Priority,
    /// The components that have GPUs and no upper bound on their replicas.
    pub unbounded: Vec<&'static str>,
    /// How Kueue makes the workload wait, if it is in a queue.
    pub queued: Option<Queueing>,
    /// Whether the workload takes seats on shared GPUs.
    pub shared: bool,
}

/// The way in which Kueue keeps a kind of workload from starting until it has room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queueing {
    /// Kueue suspends the workload, and later resumes it, as with a Job.
    Suspension,
    /// Kueue puts a scheduling gate on each Pod, as with a Deployment.
    Gates,
}

impl Queueing {
    /// `self`, if the object has Kueue's queue label.
    pub fn if_labelled(self, meta: &Meta) -> Option<Self> {
        meta.label(QUEUE_LABEL).map(|_| self)
    }
}

/// A workload's demand, and the facts by which its operator may keep Pods that the demand no longer covers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Assessment {
    pub demand: Demand,
    /// The object that the workload lacks, such as `Model "llama"`. Its operator then leaves its Pods as they are.
    pub stalled_on: Option<String>,
    /// The running components under Knative.
    pub revisions: Vec<Revision>,
    /// The running parts that keep their number of Pods when their `replicas` field is removed.
    pub replica_fields: Vec<ReplicaField>,
    pub scaling: Option<Scaling>,
}

/// The field that multiplies the largest part of a charge, so that a denial can offer a number that fits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scaling {
    pub field: &'static str,
    pub replicas: u64,
    /// The charge of one.
    pub each: Amount,
    /// The fewest replicas for which this field decides the charge.
    pub fewest: u64,
}

impl Scaling {
    /// The scaling of a part that has `replicas`, or up to `max_replicas`. Each comes with the name of its field.
    pub fn new(each: Amount, replicas: (&'static str, u64), max_replicas: (&'static str, u64)) -> Self {
        let has_range = max_replicas.1 >= replicas.1.max(1);
        let ((field, most), (_, fewest)) = if has_range {
            (max_replicas, replicas)
        } else {
            (replicas, max_replicas)
        };
        Self {
            field,
            replicas: most,
            each,
            fewest,
        }
    }

    pub fn charge(&self) -> Amount {
        self.each.times(self.replicas)
    }
}

impl Assessment {
    /// This assessment of a workload that is preemptible as a whole. What would hide regular GPUs no longer matters.
    pub(super) fn into_preemptible(self) -> Self {
        Self {
            stalled_on: self.stalled_on,
            ..Self::from(Demand {
                preemptible: &self.demand.charge + &self.demand.preemptible,
                charge: Amount::default(),
                unbounded: Vec::new(),
                ..self.demand
            })
        }
    }

    /// Adds the charge of one part.
    pub fn add_part(&mut self, part: Scaling) {
        let charge = part.charge();
        if charge.gpus() > self.scaling.as_ref().map_or(0, |largest| largest.charge().gpus()) {
            self.scaling = Some(part);
        }
        self.demand.charge += charge;
    }
}

/// The newest Knative revision of a component.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Revision {
    /// The component's key in `spec`.
    pub component: &'static str,
    /// The GPUs of the revision's Pod times its replicas.
    pub charge: Amount,
    /// Whether the revision before it still gets traffic.
    pub is_split: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReplicaField {
    pub path: &'static str,
    /// `None` if nothing sets it.
    pub replicas: Option<u64>,
}

impl From<Demand> for Assessment {
    fn from(demand: Demand) -> Self {
        Self {
            demand,
            ..Self::default()
        }
    }
}
