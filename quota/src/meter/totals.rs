//! The GPU-seconds of one namespace and month, kept small enough for one object.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use admitd_core::k8s::quota_id::QuotaId;

use crate::api::budget::{Decimal, Metered};
use crate::api::gpu_usage::{Days, Group, Tags, WorkloadUsage};

/// The name of the workloads that were folded together.
const OTHER: &str = "other";
const MAX_WORKLOADS: usize = 200;
/// A workload has a line for each model, price and set of tags.
const MAX_LINES: usize = 400;
const MAX_GROUPS: usize = 32;

/// The key under which seconds are added up.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Line {
    pub workload: Arc<str>,
    pub model: Arc<str>,
    pub hourly_cost: Decimal,
    pub tags: Arc<Tags>,
}

#[derive(Default)]
pub(super) struct Totals {
    lines: BTreeMap<Line, Days>,
}

impl Totals {
    pub fn of(groups: Vec<Group>) -> Self {
        let mut totals = Self::default();
        for Group { tags, workloads } in groups {
            let tags = Arc::new(tags);
            for usage in workloads {
                let line = Line {
                    workload: usage.workload,
                    model: usage.model,
                    hourly_cost: usage.hourly_cost,
                    tags: tags.clone(),
                };
                totals.merge(line, &usage.gpu_seconds);
            }
        }
        totals
    }

    pub fn groups(&self) -> Vec<Group> {
        let mut by_tags: BTreeMap<&Tags, Vec<WorkloadUsage>> = BTreeMap::new();
        for (line, days) in &self.lines {
            by_tags.entry(&line.tags).or_default().push(WorkloadUsage {
                workload: line.workload.clone(),
                model: line.model.clone(),
                hourly_cost: line.hourly_cost,
                gpu_seconds: days.clone(),
            });
        }
        let group = |(tags, workloads): (&Tags, _)| Group {
            tags: tags.clone(),
            workloads,
        };
        by_tags.into_iter().map(group).collect()
    }

    pub fn by_tags(&self) -> BTreeMap<&Tags, Metered> {
        let mut sums: BTreeMap<&Tags, Metered> = BTreeMap::new();
        for (line, days) in &self.lines {
            *sums.entry(&line.tags).or_default() += days.at(line.hourly_cost);
        }
        sums
    }

    /// `tags`, but with too many groups without the GPUQuotas in `namespace` itself, which a tenant may make at will.
    pub fn admit(&self, namespace: &str, tags: &Tags) -> Arc<Tags> {
        let known: BTreeSet<&Arc<Tags>> = self.lines.keys().map(|line| &line.tags).collect();
        if let Some(same) = known.iter().find(|known| ****known == *tags) {
            return Arc::clone(same);
        }
        let mut tags = tags.clone();
        if known.len() >= MAX_GROUPS {
            tags.quotas
                .retain(|quota| QuotaId::parse(quota).namespace() != namespace);
        }
        Arc::new(tags)
    }

    pub fn add(&mut self, line: &Line, day: usize, seconds: u64) {
        self.lines.entry(line.clone()).or_default().add(day, seconds);
    }

    /// Takes seconds back. They may have been booked at another price or under other tags, or have been folded.
    pub fn subtract(&mut self, line: &Line, day: usize, mut seconds: u64) {
        let is_its_own = |other: &Line| other.workload == line.workload || *other.workload == *OTHER;
        let mut candidates: Vec<_> = self.lines.iter_mut().filter(|(other, _)| is_its_own(other)).collect();
        candidates.sort_by_key(|(other, _)| (other.model != line.model, *other.workload == *OTHER, *other != line));
        for (_, days) in candidates {
            seconds -= days.take(day, seconds);
        }
        self.lines.retain(|_, days| days.total() > 0);
    }

    /// Folds the smallest workloads into one. Those that still run go last, as they may yet grow.
    pub fn fold(&mut self, running: &BTreeSet<&str>) {
        if self.lines.len() <= MAX_WORKLOADS {
            return;
        }
        let mut workloads: BTreeMap<Arc<str>, Vec<Line>> = BTreeMap::new();
        for line in self.lines.keys().filter(|line| *line.workload != *OTHER) {
            workloads.entry(line.workload.clone()).or_default().push(line.clone());
        }
        let mut workloads: Vec<_> = workloads.into_iter().collect();
        workloads.sort_by_cached_key(|(workload, lines)| {
            let seconds: u128 = lines.iter().map(|line| u128::from(self.lines[line].total())).sum();
            (running.contains(&**workload), seconds)
        });
        let mut left = workloads.len();
        for (_, lines) in workloads {
            if left <= MAX_WORKLOADS && self.lines.len() <= MAX_LINES {
                break;
            }
            for mut line in lines {
                let days = self.lines.remove(&line).unwrap_or_default();
                line.workload = OTHER.into();
                self.merge(line, &days);
            }
            left -= 1;
        }
    }

    fn merge(&mut self, line: Line, days: &Days) {
        for (day, seconds) in days.iter() {
            self.add(&line, day, seconds);
        }
    }
}
