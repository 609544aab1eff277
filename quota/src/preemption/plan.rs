//! What the leader is to do about preemptible work.

use std::sync::Arc;

use admitd_core::admission::violation::Violation;
use admitd_core::k8s::quota_id::QuotaId;
use admitd_core::k8s::resource::Key;

use crate::amount::Measure;
use crate::workload::owner_reference::ObjectId;

#[derive(Debug, Default)]
pub struct Plan {
    pub victims: Vec<Victim>,
    /// The Pods whose gate comes off, in order.
    pub starts: Vec<Key>,
    /// The workloads that go on waiting, each with its namespace and the reason.
    pub waits: Vec<(Arc<str>, ObjectId, Violation)>,
    /// The Pods that get the label from their workload.
    pub to_label: Vec<Key>,
    /// The Pods that lose the label, as their workload has.
    pub to_unlabel: Vec<Key>,
    /// The workloads that were suspended and whose Pods are gone, each with its namespace.
    pub to_resume: Vec<(Arc<str>, ObjectId)>,
}

/// A whole workload, or one of its replicas, that must stop.
#[derive(Debug)]
pub struct Victim {
    pub namespace: Arc<str>,
    pub workload: ObjectId,
    /// The names of the Pods that are not yet being deleted.
    pub pods: Vec<Arc<str>>,
    /// Whether those are all the workload's GPU Pods, so that it may be suspended.
    pub is_all: bool,
    /// `None` if the preemption has begun earlier.
    pub cause: Option<Cause>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    /// Regular work needs the room, or the limit has fallen.
    Room(QuotaId, Measure),
    Budget(QuotaId),
    /// The workload runs only whole, and there is no room for the Pods that it lacks.
    Incomplete(QuotaId),
    /// No Node has taken one of the Pods for a long time, and other work waits for the room.
    Unscheduled(QuotaId),
}

impl Cause {
    pub fn quota(&self) -> &QuotaId {
        let (Self::Room(quota, _) | Self::Budget(quota) | Self::Incomplete(quota) | Self::Unscheduled(quota)) = self;
        quota
    }

    /// The value of the metric's label.
    pub fn as_str(&self) -> &'static str {
        match self {
            Self::Room(..) => "room",
            Self::Budget(_) => "budget",
            Self::Incomplete(_) => "incomplete",
            Self::Unscheduled(_) => "unscheduled",
        }
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Room(quota, measure) => format!("the quota {quota} needs its {measure} back"),
            Self::Budget(quota) => format!("the budget of the quota {quota} is spent"),
            Self::Incomplete(quota) => {
                format!("it runs only whole, and the quota {quota} has no room for the Pods that it lacks")
            }
            Self::Unscheduled(quota) => format!("no Node takes it, and other work waits under the quota {quota}"),
        }
    }
}
