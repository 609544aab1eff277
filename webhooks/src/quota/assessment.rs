//! All that a quota looks at in one version of a workload.

use super::charge::{Charge, Priority};

/// What a workload asks of a quota.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Demand {
    /// What it costs at its largest.
    pub charge: Charge,
    /// How important it is.
    pub priority: Priority,
    /// Its components that have GPUs and no upper bound on their replicas.
    pub unbounded: Vec<&'static str>,
    /// Whether it is in a Kueue queue.
    pub queued: bool,
    /// Whether it takes seats on shared GPUs.
    pub shared: bool,
}

/// A workload's demand, and the facts by which its operator may keep Pods that the demand no longer covers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Assessment {
    pub demand: Demand,
    /// What it lacks, such as `Model "llama"`. Its operator then leaves its Pods as they are.
    pub stalled_on: Option<String>,
    /// Its running components under Knative.
    pub revisions: Vec<Revision>,
    /// Its running parts that keep their number of Pods when the field is removed.
    pub replica_fields: Vec<ReplicaField>,
}

/// The newest Knative revision of a component.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Revision {
    /// The component's key in `spec`.
    pub component: &'static str,
    /// Its Pod times its replicas.
    pub charge: Charge,
    /// Whether the revision before it still gets traffic.
    pub is_split: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ReplicaField {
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
