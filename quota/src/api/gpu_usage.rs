//! GPUUsage records as they are stored. These types also generate the CRD.

use std::collections::BTreeMap;
use std::sync::Arc;

use admitd_core::k8s::object::{DecodeError, Labels, Object};
use admitd_core::k8s::resource::Resource;
use jiff::Timestamp;
use jiff::civil::Date;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::budget::{Decimal, Metered};
use super::cluster_gpu_quota::GROUP;
use super::month::{Month, Second};

/// GPUUsage records.
pub const GPU_USAGES: Resource = Resource::custom(GROUP, "gpuusages", "GPUUsage", &["v1alpha1"]).cluster_scoped();
/// The label of a GPUUsage that has its [`Month::number`].
pub const MONTH_LABEL: &str = "admitd.dev/month";

pub(crate) const FORMAT: i64 = 1;

/// The GPU time of one namespace's Pods in one month.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-map-type" = "atomic", "x-kubernetes-preserve-unknown-fields" = true))]
pub struct GpuUsage {
    /// The version of this format.
    pub format: i64,
    /// Whose Pods it is about.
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
    /// The model's name in the config, or unknown.
    pub model: Arc<str>,
    /// The model's price at the time.
    #[serde(default)]
    pub hourly_cost: Decimal,
    /// The GPU-seconds of each day from the first, with commas between them.
    #[schemars(with = "String")]
    pub gpu_seconds: Days,
}

/// Pods that ran at `from` were gone at `to`. They are counted up to `from`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Gap {
    #[schemars(with = "String")]
    pub from: Timestamp,
    #[schemars(with = "String")]
    pub to: Timestamp,
    #[schemars(with = "i64")]
    pub pods: u64,
}

/// GPU-seconds for each day of a month. As one string, they cost the API server and every reader far less.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Days(Vec<u64>);

impl Days {
    pub fn iter(&self) -> impl Iterator<Item = (usize, u64)> {
        self.0.iter().copied().enumerate().filter(|(_, seconds)| *seconds > 0)
    }

    pub fn total(&self) -> u64 {
        self.0.iter().fold(0, |sum, seconds| sum.saturating_add(*seconds))
    }

    /// The total at `hourly_cost`. Each day's cost is rounded by itself, so that sums agree however they are grouped.
    pub fn at(&self, hourly_cost: Decimal) -> Metered {
        let mut total = Metered::default();
        for (_, seconds) in self.iter() {
            total += Metered::at(hourly_cost, seconds);
        }
        total
    }

    pub fn add(&mut self, day: usize, seconds: u64) {
        self.0.resize(self.0.len().max(day + 1), 0);
        self.0[day] = self.0[day].saturating_add(seconds);
    }

    /// Takes as many of `seconds` as the day has, and returns how many that was.
    pub fn take(&mut self, day: usize, seconds: u64) -> u64 {
        let Some(own) = self.0.get_mut(day) else { return 0 };
        let taken = seconds.min(*own);
        *own -= taken;
        taken
    }
}

impl TryFrom<String> for Days {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let days: Result<_, _> = text.split(',').map(str::parse).collect();
        days.map(Self)
            .map_err(|_| "expected whole numbers with commas between them")
    }
}

impl From<Days> for String {
    fn from(days: Days) -> Self {
        let numbers: Vec<String> = days.0.iter().map(u64::to_string).collect();
        numbers.join(",")
    }
}

impl WorkloadUsage {
    /// The days of `month` on which the workload used something.
    pub fn days(&self, month: Month) -> impl Iterator<Item = (Date, Metered)> {
        self.gpu_seconds.iter().filter_map(move |(index, seconds)| {
            let day = month.first_day().with().day(index as i8 + 1).build().ok()?;
            Some((day, Metered::at(self.hourly_cost, seconds)))
        })
    }
}

impl GpuUsage {
    /// The name of the one for this month and namespace.
    pub fn name_for(month: Month, namespace: &str) -> String {
        format!("{month}.{namespace}")
    }

    /// Reads a GPUUsage. One of a later format is an error, so that it is neither misread nor overwritten.
    pub fn read(object: &Object) -> Result<Self, DecodeError> {
        #[derive(Default, Deserialize)]
        struct Versioned {
            format: i64,
        }

        let Versioned { format } = object.spec()?;
        if format != FORMAT {
            let cause = format!("it has format {format}, and this admitd reads only {FORMAT}; use a newer one");
            return Err(DecodeError::at("spec.format", cause));
        }
        let record = object.spec::<Option<Self>>()?;
        let record = record.ok_or_else(|| DecodeError::at("spec", "it is missing"))?;
        let days = record.month.first_day().days_in_month() as usize;
        let mut workloads = record.groups.iter().flat_map(|group| &group.workloads);
        if let Some(WorkloadUsage { workload, .. }) = workloads.find(|usage| usage.gpu_seconds.0.len() > days) {
            let cause = format!("{workload} has more gpuSeconds than {} has days", record.month);
            return Err(DecodeError::at("spec.groups", cause));
        }
        Ok(record)
    }

    /// The GPUUsage that replaces the one at `version`, or a new one.
    pub fn manifest(&self, version: Option<&str>) -> Value {
        json!({
            "apiVersion": GPU_USAGES.api_version(),
            "kind": GPU_USAGES.kind,
            "metadata": {
                "name": Self::name_for(self.month, &self.namespace),
                "labels": {MONTH_LABEL: self.month.number().to_string()},
                "resourceVersion": version,
            },
            "spec": self,
        })
    }
}
