//! AppliedGPUQuotas, which show tenants the quotas over their namespace. These types also generate the CRD.

use admitd_core::k8s::resource::Resource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::budget::{Consumption, MonthlyBudget};
use super::cluster_gpu_quota::{Amounts, GROUP, QuotaMode};

/// AppliedGPUQuotas.
pub const APPLIED_QUOTAS: Resource = Resource::custom(GROUP, "appliedgpuquotas", "AppliedGPUQuota", &["v1alpha1"]);

/// One quota, as seen from this namespace. admitd writes it, and no decision reads it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct AppliedStatus {
    /// The quota that it shows.
    pub quota: QuotaReference,
    /// Its limits, with the raises that have not ended.
    pub limits: Amounts,
    /// What all its namespaces use together.
    pub used: Amounts,
    /// What this namespace uses.
    pub used_here: Amounts,
    /// What this quota and its ancestors would let this namespace add now.
    pub available: Amounts,
    #[serde(skip_serializing_if = "MonthlyBudget::is_empty")]
    pub budget: MonthlyBudget,
    /// What has gone of the budget this month. A default quota's is for each namespace, so see spentHere.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spent: Option<Consumption>,
    /// What this namespace's Pods have used this month.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spent_here: Option<Consumption>,
    /// With warn, the quota denies nothing.
    pub mode: QuotaMode,
    /// Whom to ask.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contact: Option<String>,
    /// This namespace's workloads that have GPUs, the largest first.
    pub workloads: Vec<AppliedWorkload>,
    /// How many smaller ones are left out.
    #[schemars(with = "i64")]
    pub more_workloads: usize,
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

/// A root, and its charge.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct AppliedWorkload {
    /// As plural.group.
    pub resource: String,
    pub name: String,
    #[serde(flatten)]
    pub charge: Amounts,
}
