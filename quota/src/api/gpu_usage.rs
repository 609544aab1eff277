//! GPUUsage records as they are stored. These types also generate the CRD.

mod days;

use std::collections::BTreeMap;
use std::sync::Arc;

use admitd_core::k8s::object::{DecodeError, Labels, Object};
use admitd_core::k8s::resource::Resource;
use jiff::Timestamp;
use jiff::civil::Date;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::days::Days;
use super::budget::{Decimal, Metered};
use super::cluster_gpu_quota::GROUP;
use super::month::{Month, Second};

/// GPUUsage records.
pub const GPU_USAGES: Resource = Resource::custom(GROUP, "gpuusages", "GPUUsage", &["v1alpha1"]).cluster_scoped();
/// The label of a GPUUsage that has its [`Month::number`].
pub const MONTH_LABEL: &str = "admitd.dev/month";

/// The label that only the meter's own records have.
pub const METER_LABEL: &str = "admitd.dev/meter";
/// The `namespace` of the meter's own record, which says how far it has come and has no use in it.
pub const NO_NAMESPACE: &str = "";

pub const FORMAT: i64 = 2;

/// The GPU time of one namespace's Pods in one month.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic", "x-kubernetes-preserve-unknown-fields" = true))]
pub struct GpuUsage {
    /// The version of this format.
    pub format: i64,
    /// The cluster's name in the config, or else its clusterUid. Empty in a record that format 1 wrote.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub cluster: String,
    /// The uid of the namespace kube-system where the record was begun.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub cluster_uid: String,
    /// Whose Pods it is about. Empty in the meter's own record, which has only through and gaps.
    pub namespace: String,
    /// The month in UTC, such as 2026-12.
    pub month: Month,
    /// The instant up to which Pods are counted.
    #[schemars(with = "String")]
    pub through: Timestamp,
    /// The currency of the prices.
    pub currency: String,
    /// The totals.
    pub groups: Vec<Group>,
    /// The Pods that still ran, by the end of their uid: the Unix time from which each is counted.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub running: BTreeMap<String, Second>,
    /// The Pods that had only just ended: the Unix times between which each is counted.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub ended: BTreeMap<String, [Second; 2]>,
    /// Times in which Pods ended unseen.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<Gap>,
}

/// The quotas and labels that a namespace had while its GPUs were in use.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Tags {
    /// The quotas that covered it. A GPUQuota is namespace/name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub quotas: Vec<String>,
    /// The namespace's labels that the config asks for.
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
}

/// The use under one set of quotas and labels.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Group {
    #[serde(flatten)]
    pub tags: Tags,
    pub workloads: Vec<WorkloadUsage>,
}

/// The GPU time of one top-level workload on one model, at one price.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadUsage {
    /// The workload as plural.group/name, or other for the small ones that were folded together.
    pub workload: Arc<str>,
    /// Whose the workload is, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<Arc<str>>,
    /// The model's name in the config, or else the Node's product, or else unknown.
    pub model: Arc<str>,
    /// Whether the GPUs were borrowed by preemptible Pods.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub preemptible: bool,
    /// The model's price at the time, if it had one, after any discount for preemptible Pods.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hourly_cost: Option<Decimal>,
    /// The currency of that price, if it is not the record's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub currency: Option<Arc<str>>,
    /// The GPUs that were in use at the record's through.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpus: Option<Decimal>,
    /// The GPU-seconds of each day from the first, with commas between them.
    #[schemars(with = "String")]
    pub gpu_seconds: Days,
    /// The part of those in which the GPUs were known to be busy or idle.
    #[serde(default, skip_serializing_if = "Days::is_empty")]
    #[schemars(with = "Option<String>")]
    pub known_seconds: Days,
    /// The part in which they were idle.
    #[serde(default, skip_serializing_if = "Days::is_empty")]
    #[schemars(with = "Option<String>")]
    pub idle_seconds: Days,
}

/// Pods that ran at `from` were gone at `to`, and are counted up to `from`. With 0 pods, no replica watched in that time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Gap {
    #[schemars(with = "String")]
    pub from: Timestamp,
    #[schemars(with = "String")]
    pub to: Timestamp,
    #[schemars(with = "i64")]
    pub pods: u64,
}

impl WorkloadUsage {
    /// The days of `month` on which the workload used something.
    pub fn days(&self, month: Month) -> impl Iterator<Item = (Date, Metered)> {
        self.gpu_seconds.iter().filter_map(move |(index, microseconds)| {
            let day = month.first_day().with().day(index as i8 + 1).build().ok()?;
            Some((
                day,
                Metered::at(self.hourly_cost, microseconds.into()).with_activity(
                    self.hourly_cost,
                    self.known_seconds.on(index),
                    self.idle_seconds.on(index),
                ),
            ))
        })
    }

    /// The use in `seconds` more, if the Pods that ran go on.
    pub fn going_on_for(&self, seconds: u64) -> Metered {
        let millionths = self.gpus.unwrap_or_default().millionths().max(0).unsigned_abs();
        Metered::at(self.hourly_cost, u128::from(millionths) * u128::from(seconds))
    }
}

impl GpuUsage {
    /// The name of the one for this month and namespace.
    pub fn name_for(month: Month, namespace: &str) -> String {
        match namespace {
            NO_NAMESPACE => format!("meter.{month}"),
            _ => format!("{month}.{namespace}"),
        }
    }

    /// Reads a GPUUsage. One of a later format is an error, so that it is neither misread nor overwritten.
    pub fn read(object: &Object) -> Result<Self, DecodeError> {
        #[derive(Default, Deserialize)]
        struct Versioned {
            format: i64,
        }

        let Versioned { format } = object.spec()?;
        if !(1..=FORMAT).contains(&format) {
            let cause = format!("it has format {format}, and this admitd reads only 1 to {FORMAT}; use a newer one");
            return Err(DecodeError::at("spec.format", cause));
        }
        let record = object.spec::<Option<Self>>()?;
        let mut record = record.ok_or_else(|| DecodeError::at("spec", "it is missing"))?;
        if format == 1 {
            record.migrate_from_format_1();
        }
        let days = record.month.first_day().days_in_month() as usize;
        let mut workloads = record.groups.iter().flat_map(|group| &group.workloads);
        if let Some(WorkloadUsage { workload, .. }) = workloads.find(|usage| usage.gpu_seconds.days() > days) {
            let cause = format!("{workload} has more gpuSeconds than {} has days", record.month);
            return Err(DecodeError::at("spec.groups", cause));
        }
        Ok(record)
    }

    /// Format 1 had whole seconds, named no cluster, and wrote a price of 0 for a model that had none.
    fn migrate_from_format_1(&mut self) {
        self.format = FORMAT;
        for usage in self.groups.iter_mut().flat_map(|group| &mut group.workloads) {
            usage.hourly_cost = usage.hourly_cost.filter(|price| *price != Decimal::default());
        }
    }

    /// The GPUUsage that replaces the one at `version`, or a new one.
    pub fn manifest(&self, version: Option<&str>) -> Value {
        let mut labels = Labels::from([(MONTH_LABEL.into(), self.month.number().to_string())]);
        labels.extend((self.namespace == NO_NAMESPACE).then(|| (METER_LABEL.into(), "true".into())));
        json!({
            "apiVersion": GPU_USAGES.api_version(),
            "kind": GPU_USAGES.kind,
            "metadata": {
                "name": Self::name_for(self.month, &self.namespace),
                "labels": labels,
                "resourceVersion": version,
            },
            "spec": self,
        })
    }
}
