//! The label that makes work preemptible, and the marks that admitd leaves on such work.
//!
//! A Pod is preemptible by its own label alone, since a tenant can change a Pod's owner unseen but not that label.
//! So admitd copies a workload's label to its Pods, and takes it off them again when the workload loses it.

use admitd_core::k8s::object::{Meta, Object};
use serde::Deserialize;

use crate::requests::settings::GpuSettings;

pub const PREEMPTIBLE_LABEL: &str = "admitd.dev/preemptible";
/// The annotation of a Pod that has the label from its workload, and not from its template.
pub const INHERITED: &str = "admitd.dev/inherits-preemptible";
/// The annotation of a workload that admitd has suspended, and will resume.
pub const SUSPENDED: &str = "admitd.dev/preempted";
/// The annotation of a regular Pod that fits its quotas, and waits only for preemptible work to stop.
pub const AWAITS_PREEMPTION: &str = "admitd.dev/awaits-preemption";

/// The type and the reason of the condition that a Pod gets before it is preempted.
pub const DISRUPTION_TARGET: &str = "DisruptionTarget";
pub const PREEMPTION_REASON: &str = "PreemptionByQuota";

pub const DEFAULT_MAX_GRACE_SECONDS: u16 = 120;
/// The grace period of a Pod that gives none.
pub const DEFAULT_GRACE_SECONDS: i64 = 30;

pub fn has_label(meta: &Meta) -> bool {
    meta.label(PREEMPTIBLE_LABEL) == Some("true")
}

/// What a workload's own metadata says about preemption.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Marks {
    pub is_labelled: bool,
    /// Whether admitd has suspended the workload.
    pub is_suspended: bool,
}

impl Marks {
    pub fn of(meta: &Meta) -> Self {
        Self {
            is_labelled: has_label(meta),
            is_suspended: meta.annotations.contains_key(SUSPENDED),
        }
    }
}

/// What a Pod says about preemption.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PodMarks {
    /// Whether the Pod has the label, and stops soon enough. One that could keep its GPUs for longer is regular.
    pub is_preemptible: bool,
    /// Whether the Pod has the label with any value.
    pub has_label: bool,
    pub is_inherited: bool,
    /// Whether admitd has begun to preempt the Pod.
    pub is_target: bool,
    pub awaits_preemption: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    metadata: GracePeriod,
    spec: GracePeriod,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct GracePeriod {
    #[serde(alias = "deletionGracePeriodSeconds")]
    termination_grace_period_seconds: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
    reason: String,
}

impl PodMarks {
    pub fn of(pod: &Object, settings: &GpuSettings) -> Self {
        let meta = &pod.meta;
        let mut marks = Self {
            has_label: meta.label(PREEMPTIBLE_LABEL).is_some(),
            is_inherited: meta.annotations.contains_key(INHERITED),
            awaits_preemption: meta.annotations.contains_key(AWAITS_PREEMPTION),
            ..Self::default()
        };
        if let Some(longest) = settings.max_grace_seconds.filter(|_| has_label(meta))
            && let Ok(Fields { metadata, spec, status }) = pod.pick()
        {
            let own = spec.termination_grace_period_seconds.unwrap_or(DEFAULT_GRACE_SECONDS);
            marks.is_preemptible = own.max(metadata.termination_grace_period_seconds.unwrap_or(0)) <= longest.into();
            let is_ours = |own: &Condition| {
                own.r#type == DISRUPTION_TARGET && own.status == "True" && own.reason == PREEMPTION_REASON
            };
            marks.is_target = status.conditions.iter().any(is_ours);
        }
        marks
    }
}
