//! Adding records up by the keys that were asked for.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use admitd_core::k8s::names::is_label_key;
use admitd_core::k8s::text::listed;
use admitd_quota::api::budget::Metered;
use admitd_quota::api::gpu_usage::{GpuUsage, Tags, WorkloadUsage};
use admitd_quota::api::month::Month;
use jiff::Timestamp;
use jiff::civil::Date;

use super::period::Period;

/// A column by which the rows of a report differ. It displays as it is typed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum By {
    Cluster,
    Namespace,
    Quota,
    Model,
    Workload,
    Owner,
    Preemptible,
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
        let plain = [
            Self::Cluster,
            Self::Namespace,
            Self::Quota,
            Self::Model,
            Self::Workload,
            Self::Owner,
            Self::Preemptible,
            Self::Day,
        ];
        let found = plain.into_iter().find(|by| text.eq_ignore_ascii_case(&by.to_string()));
        found.ok_or("use namespace, quota, model, workload, owner, preemptible, day, cluster or label:KEY, with commas between several")
    }
}

impl fmt::Display for By {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cluster => "cluster",
            Self::Namespace => "namespace",
            Self::Quota => "quota",
            Self::Model => "model",
            Self::Workload => "workload",
            Self::Owner => "owner",
            Self::Preemptible => "preemptible",
            Self::Day => "day",
            Self::Currency => "currency",
            Self::Label(key) => return write!(f, "label:{key}"),
        })
    }
}

impl By {
    /// The heading of the column on a page.
    pub fn title(&self) -> String {
        match self {
            Self::Label(key) => key.clone(),
            other => {
                let name = other.to_string();
                name[..1].to_uppercase() + &name[1..]
            }
        }
    }
}

pub struct Sums {
    pub by: Vec<By>,
    period: Period,
    now: Timestamp,
    /// The sums, by a value for each of `by`. The value is empty where there is no quota, or no such label.
    pub rows: BTreeMap<Vec<String>, Metered>,
    /// The total in each currency, which has each second once, although that is in a row for each quota that covered it.
    pub totals: BTreeMap<String, Metered>,
    /// The totals at the end of the period if the Pods that run go on. Empty unless the period ends later in this month.
    pub forecasts: BTreeMap<String, Metered>,
    /// The currencies of the records, whether they have use in the period or not.
    pub currencies: BTreeSet<String>,
    unpriced_models: BTreeSet<Arc<str>>,
    pub label_keys: BTreeSet<String>,
}

impl Sums {
    pub fn new(mut by: Vec<By>, period: Period, now: Timestamp) -> Self {
        // Costs in different currencies must never be added up.
        by.push(By::Currency);
        Self {
            by,
            period,
            now,
            rows: BTreeMap::new(),
            totals: BTreeMap::new(),
            forecasts: BTreeMap::new(),
            currencies: BTreeSet::new(),
            unpriced_models: BTreeSet::new(),
            label_keys: BTreeSet::new(),
        }
    }

    pub fn add(&mut self, record: &GpuUsage) {
        self.currencies.insert(record.currency.clone());
        for group in &record.groups {
            self.label_keys.extend(group.tags.labels.keys().cloned());
            for usage in &group.workloads {
                self.add_workload(record, &group.tags, usage);
            }
        }
    }

    /// Completes the sums, once all records are added.
    pub fn finish(mut self) -> Self {
        if !self.forecasts.is_empty() {
            for (currency, total) in &self.totals {
                *self.forecasts.entry(currency.clone()).or_default() += *total;
            }
        }
        if !self.totals.is_empty() {
            self.currencies = self.totals.keys().cloned().collect();
        }
        if self.totals.len() <= 1 {
            self.by.pop();
            let without_currency = |(mut values, metered): (Vec<String>, Metered)| {
                values.pop();
                (values, metered)
            };
            self.rows = self.rows.into_iter().map(without_currency).collect();
        }
        self
    }

    /// The sum over all currencies, whose cost means nothing if there are several.
    pub fn grand_total(&self) -> Metered {
        let mut all = Metered::default();
        self.totals.values().for_each(|total| all += *total);
        all
    }

    /// The keys of `--by label:KEY` that no record has.
    pub fn missing_labels(&self) -> impl Iterator<Item = &str> {
        self.by.iter().filter_map(|by| match by {
            By::Label(key) if !self.rows.is_empty() && !self.label_keys.contains(key) => Some(key.as_str()),
            _ => None,
        })
    }

    pub fn unpriced_note(&self) -> Option<String> {
        let hours = self.grand_total().unpriced_gpu_hours();
        (!self.unpriced_models.is_empty()).then(|| {
            let models = listed(&self.unpriced_models);
            format!("{hours:.2} GPU-hours have no price ({models}) and are in no cost; --prices CONFIG prices the models that CONFIG has")
        })
    }

    fn add_workload(&mut self, record: &GpuUsage, tags: &Tags, usage: &WorkloadUsage) {
        let currency = usage.currency.as_deref().unwrap_or(&record.currency);
        let this_month = Month::at(self.now);
        let ends_later = self.now < self.period.end() && self.period.end() <= this_month.end();
        if record.month == this_month && ends_later && usage.gpus.is_some() {
            let seconds = self.period.end().as_second() - record.through.max(self.period.start()).as_second();
            *self.forecasts.entry(currency.into()).or_default() += usage.going_on_for(seconds.try_into().unwrap_or(0));
        }

        let mut parts: Vec<(Date, Metered)> = Vec::new();
        let is_by_day = self.by.contains(&By::Day);
        for (day, metered) in usage.days(record.month).filter(|(day, _)| self.period.has(*day)) {
            match parts.last_mut() {
                Some((_, sum)) if !is_by_day => *sum += metered,
                _ => parts.push((day, metered)),
            }
        }
        if usage.hourly_cost.is_none() && !parts.is_empty() {
            self.unpriced_models.insert(usage.model.clone());
        }
        let no_quota = [String::new()];
        let is_by_quota = self.by.contains(&By::Quota) && !tags.quotas.is_empty();
        let quotas = if is_by_quota { &tags.quotas[..] } else { &no_quota };
        for (day, metered) in parts {
            *self.totals.entry(currency.into()).or_default() += metered;
            for quota in quotas {
                let value = |by: &By| match by {
                    By::Cluster => record.cluster.clone(),
                    By::Namespace => record.namespace.clone(),
                    By::Quota => quota.clone(),
                    By::Model => usage.model.to_string(),
                    By::Workload if self.by.contains(&By::Namespace) => usage.workload.to_string(),
                    // Two teams' workloads may have one name.
                    By::Workload => format!("{}/{}", record.namespace, usage.workload),
                    By::Owner => usage.owner.as_deref().unwrap_or_default().into(),
                    By::Preemptible => usage.preemptible.to_string(),
                    By::Day => day.to_string(),
                    By::Currency => currency.into(),
                    By::Label(key) => tags.labels.get(key).cloned().unwrap_or_default(),
                };
                *self.rows.entry(self.by.iter().map(value).collect()).or_default() += metered;
            }
        }
    }
}
