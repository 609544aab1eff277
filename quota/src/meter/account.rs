//! One GPUUsage record while it is being added to.
//!
//! An account knows the interval for which each recent Pod is counted, and books only the difference from what the
//! Pod's timestamps now say. So it does not matter how late, how often or in which order they are seen.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Billing;
use super::interval::{Interval, timestamp};
use super::pods::PodRun;
use super::totals::{Line, Totals};
use crate::api::gpu_usage::{FORMAT, Gap, GpuUsage, Tags};
use crate::api::month::{Month, Second};

/// The longest that a Pod's event may be late. A record forgets the Pods that ended longer ago than this, and so takes
/// an unknown Pod as counted up to then.
const LATE: Second = 300;
const MAX_GAPS: usize = 32;

/// Why a record should be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pending {
    /// The record's Pods have run on. A crash would lose nothing.
    Time,
    /// The record counts a Pod that has ended, and whose object may soon be gone.
    Ending,
}

#[derive(Clone, Copy)]
struct Counted {
    interval: Interval,
    is_running: bool,
}

pub(super) struct Account {
    month: Month,
    through: Second,
    pub totals: Totals,
    /// The interval that is counted of each recent Pod, by the Pod's id.
    counted: BTreeMap<String, Counted>,
    gaps: Vec<Gap>,
    /// The `resourceVersion` of the record that it goes on from.
    pub version: Option<String>,
    pub pending: Option<Pending>,
    /// The seconds that no write has stored yet, by tags and model. Negative where some were taken back.
    unwritten: BTreeMap<(Arc<Tags>, Arc<str>), i64>,
}

impl Account {
    pub fn new(month: Month) -> Self {
        Self {
            month,
            through: Interval::of_month(month).from,
            totals: Totals::default(),
            counted: BTreeMap::new(),
            gaps: Vec::new(),
            version: None,
            pending: None,
            unwritten: BTreeMap::new(),
        }
    }

    pub fn of(record: GpuUsage, version: String) -> Self {
        let through = record.through.as_second();
        let month = Interval::of_month(record.month);
        let entry = |from, to, is_running| Counted {
            interval: Interval::new(from, to).within(month),
            is_running,
        };
        let running = record.running.into_iter();
        let running = running.map(|(id, from)| (id, entry(from, through, true)));
        let ended = record.ended.into_iter();
        let ended = ended.map(|(id, [from, to])| (id, entry(from, to, false)));
        Self {
            through,
            totals: Totals::of(record.groups),
            counted: running.chain(ended).collect(),
            gaps: record.gaps,
            version: Some(version),
            ..Self::new(record.month)
        }
    }

    pub fn record(&self, namespace: &str, currency: &str) -> GpuUsage {
        let mut record = GpuUsage {
            format: FORMAT,
            namespace: namespace.into(),
            month: self.month,
            through: timestamp(self.through),
            currency: currency.into(),
            groups: self.totals.groups(),
            running: BTreeMap::new(),
            ended: BTreeMap::new(),
            gaps: self.gaps.clone(),
        };
        for (id, Counted { interval, is_running }) in &self.counted {
            if *is_running {
                record.running.insert(id.clone(), interval.from);
            } else {
                record.ended.insert(id.clone(), [interval.from, interval.to]);
            }
        }
        record
    }

    /// Whether the account has no record, and nothing to put in one.
    pub fn is_blank(&self) -> bool {
        self.version.is_none() && self.pending.is_none()
    }

    /// Counts `pods` up to `now`. Returns the gap, if Pods that ran have vanished.
    pub fn advance(
        &mut self,
        namespace: &str,
        pods: &[PodRun],
        tags: &Tags,
        billing: &Billing,
        now: Second,
    ) -> Option<Gap> {
        // Another replica's clock may be ahead of ours.
        let now = now.max(self.through);
        let month = Interval::of_month(self.month);
        let horizon = self.through - LATE;
        let tags = self.totals.admit(namespace, tags);
        let mut unseen = std::mem::take(&mut self.counted);
        let mut running = BTreeSet::new();
        for pod in pods {
            let new = Counted {
                interval: Interval::new(pod.from, pod.until.min(now)).within(month),
                is_running: now < pod.until.min(month.to),
            };
            let old = unseen.remove(pod.id);
            let counted = match old {
                Some(old) => old.interval,
                None if pod.created < horizon => new.interval.within(Interval::new(month.from, horizon)),
                None => Interval::default(),
            };
            if counted != new.interval {
                self.book(pod, counted, new, &tags, billing);
            }
            if old.is_some_and(|old| old.is_running) && !new.is_running {
                self.pending = Some(Pending::Ending);
            }
            if !new.interval.is_empty() && new.interval.to.max(pod.created) >= now - LATE {
                self.counted.insert(pod.id.into(), new);
            }
            if new.is_running {
                running.insert(&**pod.workload);
            }
        }
        self.totals.fold(&running);
        let gap = self.give_up(unseen, now);
        self.through = now;
        gap
    }

    /// Changes what is counted of `pod` from `old` to `new`.
    fn book(&mut self, pod: &PodRun, old: Interval, new: Counted, tags: &Arc<Tags>, billing: &Billing) {
        let midnight = Interval::of_month(self.month).from;
        let days = |parts: [Interval; 2]| parts.into_iter().flat_map(|part| part.by_day(midnight));
        let pending = if new.is_running { Pending::Time } else { Pending::Ending };
        for (model, gpus) in pod.gpus {
            let line = Line {
                workload: pod.workload.clone(),
                model: model.clone(),
                hourly_cost: billing.prices.get(&**model).copied().unwrap_or_default(),
                tags: tags.clone(),
            };
            let added = days(new.interval.without(old)).map(|day| (day, true));
            let taken_back = days(old.without(new.interval)).map(|day| (day, false));
            for ((day, seconds), is_added) in added.chain(taken_back) {
                let seconds = seconds.saturating_mul(*gpus);
                let unwritten = self.unwritten.entry((tags.clone(), model.clone())).or_default();
                if is_added {
                    self.totals.add(&line, day, seconds);
                    *unwritten = unwritten.saturating_add_unsigned(seconds);
                } else {
                    self.totals.subtract(&line, day, seconds);
                    *unwritten = unwritten.saturating_sub_unsigned(seconds);
                }
                self.pending = self.pending.max(Some(pending));
            }
        }
    }

    /// Leaves the Pods that are no longer known as far as they are counted.
    fn give_up(&mut self, unseen: BTreeMap<String, Counted>, now: Second) -> Option<Gap> {
        let vanished = unseen.values().filter(|counted| counted.is_running).count();
        for (id, Counted { interval, .. }) in unseen {
            if interval.to >= now - LATE {
                let is_running = false;
                self.counted.insert(id, Counted { interval, is_running });
            }
        }
        (vanished > 0).then(|| Gap {
            from: timestamp(self.through),
            to: timestamp(now),
            pods: vanished as u64,
        })
    }

    /// Notes the part of `gap` that lies in its month.
    pub fn note(&mut self, gap: Gap) {
        let part = Interval::new(gap.from.as_second(), gap.to.as_second()).within(Interval::of_month(self.month));
        if part.is_empty() {
            return;
        }
        self.pending = Some(Pending::Ending);
        let mut gap = Gap {
            from: timestamp(part.from),
            to: timestamp(part.to),
            ..gap
        };
        if self.gaps.len() >= MAX_GAPS
            && let Some(last) = self.gaps.pop()
        {
            gap.from = last.from;
            gap.pods = gap.pods.saturating_add(last.pods);
        }
        self.gaps.push(gap);
    }

    /// Notes that the record is now stored at `version`. Returns the seconds that this has added.
    pub fn written(&mut self, version: String) -> Vec<(Arc<Tags>, Arc<str>, u64)> {
        self.version = Some(version);
        self.pending = None;
        // A counter cannot go down, so what was taken back is set against later seconds.
        let added = self.unwritten.extract_if(.., |_, seconds| *seconds >= 0);
        added
            .map(|((tags, model), seconds)| (tags, model, seconds.unsigned_abs()))
            .collect()
    }
}
