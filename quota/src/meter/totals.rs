//! The GPU time of one namespace and month, kept small enough for one object.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::AddAssign;
use std::sync::Arc;

use admitd_core::k8s::quota_id::QuotaId;

use crate::api::budget::{Decimal, Metered};
use crate::api::gpu_usage::{Days, Group, Tags, WorkloadUsage};

/// The name of the workloads that were folded together.
const OTHER: &str = "other";
const MAX_WORKLOADS: usize = 200;
/// A workload has a line for each model, price and set of tags.
const MAX_LINES: usize = 400;
/// The lines of folded workloads that keep their owner. A tenant can name any number of owners.
const MAX_FOLDED_OWNERS: usize = 100;
const MAX_GROUPS: usize = 32;

/// The key under which time is added up.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Line {
    pub workload: Arc<str>,
    pub owner: Option<Arc<str>>,
    pub model: Arc<str>,
    pub is_preemptible: bool,
    /// The price of an hour, and its currency.
    pub price: Option<(Decimal, Arc<str>)>,
    pub tags: Arc<Tags>,
}

#[derive(Default)]
struct Use {
    days: Days,
    known: Days,
    idle: Days,
    /// The millionths of a GPU that are in use now.
    running: u64,
}

/// The use so far, and what the Pods that run now add in an hour.
#[derive(Clone, Copy, Default)]
pub(super) struct Trend {
    pub spent: Metered,
    pub hourly: Metered,
}

impl AddAssign for Trend {
    fn add_assign(&mut self, other: Self) {
        self.spent += other.spent;
        self.hourly += other.hourly;
    }
}

#[derive(Default)]
pub(super) struct Totals {
    lines: BTreeMap<Line, Use>,
}

impl Totals {
    /// The totals of a record in `currency`.
    pub fn of(groups: Vec<Group>, currency: &str) -> Self {
        let currency: Arc<str> = currency.into();
        let mut totals = Self::default();
        for Group { tags, workloads } in groups {
            let tags = Arc::new(tags);
            for usage in workloads {
                let currency = usage.currency.unwrap_or_else(|| currency.clone());
                let line = Line {
                    workload: usage.workload,
                    owner: usage.owner,
                    model: usage.model,
                    is_preemptible: usage.preemptible,
                    price: usage.hourly_cost.map(|price| (price, currency)),
                    tags: tags.clone(),
                };
                let (days, known, idle) = (usage.gpu_seconds, usage.known_seconds, usage.idle_seconds);
                totals.merge(
                    line,
                    &Use {
                        days,
                        known,
                        idle,
                        running: 0,
                    },
                );
            }
        }
        totals
    }

    /// The groups of a record in `currency`.
    pub fn groups(&self, currency: &str) -> Vec<Group> {
        let mut by_tags: BTreeMap<&Tags, Vec<WorkloadUsage>> = BTreeMap::new();
        for (
            line,
            Use {
                days,
                known,
                idle,
                running,
            },
        ) in &self.lines
        {
            let (hourly_cost, own_currency) = line.price.clone().unzip();
            by_tags.entry(&line.tags).or_default().push(WorkloadUsage {
                workload: line.workload.clone(),
                owner: line.owner.clone(),
                model: line.model.clone(),
                preemptible: line.is_preemptible,
                hourly_cost,
                currency: own_currency.filter(|own| **own != *currency),
                gpus: (*running > 0).then(|| Decimal::from_millionths(*running)),
                gpu_seconds: days.clone(),
                known_seconds: known.clone(),
                idle_seconds: idle.clone(),
            });
        }
        let group = |(tags, workloads): (&Tags, _)| Group {
            tags: tags.clone(),
            workloads,
        };
        by_tags.into_iter().map(group).collect()
    }

    /// The use under each set of tags. Time at a price in another currency adds nothing to the cost.
    pub fn by_tags(&self, currency: &str) -> BTreeMap<&Tags, Trend> {
        let mut sums: BTreeMap<&Tags, Trend> = BTreeMap::new();
        for (line, Use { days, running, .. }) in &self.lines {
            let price = line.price.as_ref().filter(|(_, own)| **own == *currency);
            let hourly_cost = price.map(|(hourly_cost, _)| *hourly_cost);
            *sums.entry(&line.tags).or_default() += Trend {
                spent: days.at(hourly_cost),
                hourly: Metered::at(hourly_cost, u128::from(*running) * 3600),
            };
        }
        sums
    }

    /// Gives all time so far the `late` quotas, and each of the `late` labels that it has no value for.
    /// Returns whether that changed anything.
    pub fn fill_in(&mut self, late: &Tags) -> bool {
        let lacks_some = |tags: &Tags| {
            late.labels.keys().any(|key| !tags.labels.contains_key(key))
                || late.quotas.iter().any(|quota| !tags.quotas.contains(quota))
        };
        let lacking: Vec<_> = self.lines.extract_if(.., |line, _| lacks_some(&line.tags)).collect();
        for (line, used) in &lacking {
            let mut tags = late.clone();
            tags.labels.extend(line.tags.labels.clone());
            tags.quotas.extend(line.tags.quotas.iter().cloned());
            tags.quotas.sort_by_cached_key(|quota| QuotaId::parse(quota));
            tags.quotas.dedup();
            let tags = Arc::new(tags);
            self.merge(Line { tags, ..line.clone() }, used);
        }
        !lacking.is_empty()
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

    pub fn add(&mut self, line: &Line, day: usize, microseconds: u64) {
        self.lines.entry(line.clone()).or_default().days.add(day, microseconds);
    }

    /// Notes that the activity of `known` microseconds of a day's time is known, and that `idle` ones were idle.
    pub fn add_activity(&mut self, line: &Line, day: usize, known: u64, idle: u64) {
        let Some(used) = self.lines.get_mut(line) else { return };
        for (days, microseconds) in [(&mut used.known, known), (&mut used.idle, idle)] {
            if microseconds > 0 {
                days.add(day, microseconds);
            }
        }
    }

    /// Takes time back. It may have been booked at another price or under other tags, or have been folded.
    pub fn subtract(&mut self, line: &Line, day: usize, mut microseconds: u64) {
        let is_its_own = |other: &Line| other.workload == line.workload || *other.workload == *OTHER;
        let mut candidates: Vec<_> = self.lines.iter_mut().filter(|(other, _)| is_its_own(other)).collect();
        candidates.sort_by_key(|(other, _)| (other.model != line.model, *other.workload == *OTHER, *other != line));
        for (_, used) in candidates {
            microseconds -= used.days.take(day, microseconds);
        }
    }

    /// Sets the millionths of a GPU that are in use now.
    pub fn set_running(&mut self, running: Vec<(Line, u64)>) {
        self.lines.retain(|_, used| used.days.total() > 0);
        self.lines.values_mut().for_each(|used| used.running = 0);
        for (line, millionths) in running {
            let used = self.lines.entry(line).or_default();
            used.running = used.running.saturating_add(millionths);
        }
    }

    /// Folds the smallest workloads into one. Those that still run go last, as they may yet grow.
    pub fn fold(&mut self) {
        if self.lines.len() <= MAX_WORKLOADS {
            return;
        }
        let mut workloads: BTreeMap<Arc<str>, Vec<Line>> = BTreeMap::new();
        for line in self.lines.keys().filter(|line| *line.workload != *OTHER) {
            workloads.entry(line.workload.clone()).or_default().push(line.clone());
        }
        let mut workloads: Vec<_> = workloads.into_iter().collect();
        workloads.sort_by_cached_key(|(_, lines)| {
            let uses = || lines.iter().map(|line| &self.lines[line]);
            let time: u128 = uses().map(|used| u128::from(used.days.total())).sum();
            (uses().any(|used| used.running > 0), time)
        });
        let mut left = workloads.len();
        for (_, lines) in workloads {
            if left <= MAX_WORKLOADS && self.lines.len() <= MAX_LINES {
                break;
            }
            for mut line in lines {
                let used = self.lines.remove(&line).unwrap_or_default();
                line.workload = OTHER.into();
                if !self.lines.contains_key(&line)
                    && self.lines.keys().filter(|own| *own.workload == *OTHER).count() >= MAX_FOLDED_OWNERS
                {
                    line.owner = None;
                }
                self.merge(line, &used);
            }
            left -= 1;
        }
    }

    fn merge(&mut self, line: Line, other: &Use) {
        let used = self.lines.entry(line).or_default();
        used.running = used.running.saturating_add(other.running);
        used.days.add_all(&other.days);
        used.known.add_all(&other.known);
        used.idle.add_all(&other.idle);
    }
}
