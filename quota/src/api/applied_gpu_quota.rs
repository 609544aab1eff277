//! AppliedGPUQuotas, which show tenants the quotas over their namespace. These types also generate the CRD.

use admitd_core::k8s::resource::Resource;
use jiff::Timestamp;
use jiff::civil::Date;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::budget::{Consumption, Decimal, Metered, MonthlyBudget};
use super::cluster_gpu_quota::{Amounts, GROUP, QuotaMode, Scheduled};

/// AppliedGPUQuotas.
pub const APPLIED_QUOTAS: Resource = Resource::custom(GROUP, "appliedgpuquotas", "AppliedGPUQuota", &["v1alpha1"]);

/// One quota, as seen from this namespace. admitd writes it, and no decision reads it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct AppliedStatus {
    /// The quota that it shows.
    pub quota: QuotaReference,
    /// The quota's limits, with the raises and bookings that are in force.
    pub limits: Amounts,
    /// The usage of all the quota's namespaces together.
    pub used: Amounts,
    /// The GPUs of their live Pods and ResourceClaims.
    pub running: Amounts,
    /// The part of running that is preemptible.
    pub preemptible: Amounts,
    /// The usage of this namespace.
    pub used_here: Amounts,
    /// The amount that this quota and its ancestors would let this namespace add now.
    pub available: Amounts,
    /// The GPUs that this namespace's preemptible work runs on.
    pub preemptible_here: Amounts,
    /// The amount that this namespace's preemptible work could borrow now.
    pub spare: Amounts,
    /// The quota's bookings and raises that are in force or are to come.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub schedule: Vec<Scheduled>,
    #[serde(skip_serializing_if = "MonthlyBudget::is_empty")]
    pub budget: MonthlyBudget,
    /// The part of the budget that is spent this month. A default quota has a budget for each namespace, so see
    /// spentHere.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spent: Option<Consumption>,
    /// The day on which that budget runs out at the present rate, if that is in this month.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub budget_runs_out_on: Option<Date>,
    /// The GPU-hours and cost of this namespace's Pods this month.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spent_here: Option<Consumption>,
    /// The quota's mode. With warn, it denies nothing.
    pub mode: QuotaMode,
    /// Whom to ask.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contact: Option<String>,
    /// This namespace's workloads that have GPUs, the largest first.
    pub workloads: Vec<AppliedWorkload>,
    /// The number of smaller workloads that are left out.
    #[schemars(with = "i64")]
    pub more_workloads: usize,
    /// This namespace's workloads that have Pods waiting for room, in the order in which they get it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waiting: Vec<WaitingPods>,
}

/// The Pods of a top-level workload that wait behind the scheduling gate admitd.dev/quota.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct WaitingPods {
    /// The workload, and what those Pods need together.
    #[serde(flatten)]
    pub workload: AppliedWorkload,
    #[schemars(with = "i64")]
    pub pods: usize,
    /// The time at which the oldest was created.
    pub since: String,
    /// Why the oldest cannot start, such as gpu-count or budget. Empty if it is about to.
    pub reason: String,
    /// The quota that it waits for.
    pub quota: String,
}

/// A GPUQuota or a ClusterGPUQuota.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct QuotaReference {
    pub kind: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
}

/// A top-level workload, and its charge.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct AppliedWorkload {
    /// The workload's resource, as plural.group.
    pub resource: String,
    pub name: String,
    #[serde(flatten)]
    pub charge: Amounts,
    /// Whether these GPUs are borrowed, and so are no part of used.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub preemptible: bool,
    /// Whose the workload is: the value of one of ownerKeys, or else the user who created it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub created: Option<Timestamp>,
    /// Whether some of its GPUs are known to be busy.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub busy: bool,
    /// Present while all its GPUs are known to be idle.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idle: Option<Idle>,
}

/// The GPUs of a workload's Pods, which are all idle.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Idle {
    #[schemars(with = "String")]
    pub since: Timestamp,
    #[serde(flatten)]
    pub amounts: Amounts,
    /// What they cost in an hour, if they have a price.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hourly_cost: Option<Decimal>,
}

impl Idle {
    /// What the idle time has cost up to `now`.
    pub fn cost(&self, now: Timestamp) -> Option<Decimal> {
        let microseconds = now.duration_since(self.since).as_micros().try_into().unwrap_or(0);
        self.hourly_cost
            .map(|price| Metered::at(Some(price), microseconds).cost)
    }
}
