//! Adding records up by the keys that were asked for.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use admitd_core::k8s::names::is_label_key;
use admitd_quota::api::budget::Metered;
use admitd_quota::api::gpu_usage::{GpuUsage, Tags, WorkloadUsage};

use super::period::Period;

/// A column by which the rows of a report differ. It displays as it is typed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum By {
    Namespace,
    Quota,
    Model,
    Workload,
    Day,
    /// A report has this column by itself where it has several.
    Currency,
    Label(String),
}

impl FromStr for By {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        if let Some(key) = text.strip_prefix("label:").filter(|key| is_label_key(key)) {
            return Ok(Self::Label(key.into()));
        }
        let plain = [Self::Namespace, Self::Quota, Self::Model, Self::Workload, Self::Day];
        let found = plain.into_iter().find(|by| text.eq_ignore_ascii_case(&by.to_string()));
        found.ok_or("use namespace, quota, model, workload, day or label:KEY, with commas between several")
    }
}

impl fmt::Display for By {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Namespace => "namespace",
            Self::Quota => "quota",
            Self::Model => "model",
            Self::Workload => "workload",
            Self::Day => "day",
            Self::Currency => "currency",
            Self::Label(key) => return write!(f, "label:{key}"),
        })
    }
}

pub struct Sums<'a> {
    pub by: &'a [By],
    pub period: Period,
    /// The sums, by a value for each of `by`. The value is empty where there is no quota, or no such label.
    pub rows: BTreeMap<Vec<String>, Metered>,
    /// The total in each currency, which has each second once, although that is in a row for each quota that covered it.
    pub totals: BTreeMap<String, Metered>,
}

impl<'a> Sums<'a> {
    pub fn new(by: &'a [By], period: Period) -> Self {
        Self {
            by,
            period,
            rows: BTreeMap::new(),
            totals: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, record: &GpuUsage) {
        for group in &record.groups {
            for usage in &group.workloads {
                self.add_workload(record, &group.tags, usage);
            }
        }
    }

    fn add_workload(&mut self, record: &GpuUsage, tags: &Tags, usage: &WorkloadUsage) {
        let mut parts: Vec<(String, Metered)> = Vec::new();
        let is_by_day = self.by.contains(&By::Day);
        for (day, metered) in usage.days(record.month).filter(|(day, _)| self.period.has(*day)) {
            *self.totals.entry(record.currency.clone()).or_default() += metered;
            match parts.last_mut() {
                Some((_, sum)) if !is_by_day => *sum += metered,
                _ => parts.push((day.to_string(), metered)),
            }
        }
        let no_quota = [String::new()];
        let is_by_quota = self.by.contains(&By::Quota) && !tags.quotas.is_empty();
        let quotas = if is_by_quota { &tags.quotas[..] } else { &no_quota };
        for (day, metered) in parts {
            for quota in quotas {
                let value = |by: &By| match by {
                    By::Namespace => record.namespace.clone(),
                    By::Quota => quota.clone(),
                    By::Model => usage.model.to_string(),
                    By::Workload if self.by.contains(&By::Namespace) => usage.workload.to_string(),
                    // Two teams' workloads may have one name.
                    By::Workload => format!("{}/{}", record.namespace, usage.workload),
                    By::Day => day.clone(),
                    By::Currency => record.currency.clone(),
                    By::Label(key) => tags.labels.get(key).cloned().unwrap_or_default(),
                };
                *self.rows.entry(self.by.iter().map(value).collect()).or_default() += metered;
            }
        }
    }
}
