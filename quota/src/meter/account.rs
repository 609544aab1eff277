//! One GPUUsage record while it is being added to.
//!
//! An account knows the interval for which each recent Pod is counted, and books only the difference from what the
//! Pod's timestamps now say. So it does not matter how late, how often or in which order they are seen.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::Billing;
use super::devices::Devices;
use super::interval::{Interval, timestamp};
use super::pods::PodRun;
use super::sharing::Split;
use super::totals::{Line, Totals};
use crate::amount::capped;
use crate::api::gpu_usage::{FORMAT, Gap, GpuUsage, Tags};
use crate::api::month::{Month, Second};

/// The longest that a Pod's event may be late. A record forgets the Pods that ended longer ago than this, and so takes
/// an unknown Pod as counted up to then.
const LATE: Second = 300;
const MAX_GAPS: usize = 32;
/// A second in microseconds.
const SECOND: i128 = 1_000_000;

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

/// The interval for which a Pod has been counted, and the one for which it should be.
struct Change<'a> {
    pod: &'a PodRun<'a>,
    old: Interval,
    new: Counted,
}

impl Change<'_> {
    fn has_changed(&self) -> bool {
        self.old != self.new.interval && !(self.old.is_empty() && self.new.interval.is_empty())
    }
}

pub(super) struct Account {
    month: Month,
    pub through: Second,
    /// The `clusterUid` of the stored record. It stays when that is restored in another cluster, so that a report knows
    /// the backup for the same record.
    cluster_uid: Option<String>,
    pub totals: Totals,
    /// The interval that is counted of each recent Pod, by the Pod's id.
    counted: BTreeMap<String, Counted>,
    gaps: Vec<Gap>,
    /// The `resourceVersion` of the record that it goes on from.
    pub version: Option<String>,
    pub pending: Option<Pending>,
    /// The time up to which the stored record has all ended Pods, if it lacks some.
    pub unstored_since: Option<Second>,
    /// The microseconds that no write has stored yet, by tags and model. Negative where some were taken back.
    unwritten: BTreeMap<(Arc<Tags>, Arc<str>), i128>,
}

impl Account {
    pub fn new(month: Month) -> Self {
        Self {
            month,
            through: Interval::of_month(month).from,
            cluster_uid: None,
            totals: Totals::default(),
            counted: BTreeMap::new(),
            gaps: Vec::new(),
            version: None,
            pending: None,
            unstored_since: None,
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
            cluster_uid: Some(record.cluster_uid).filter(|uid| !uid.is_empty()),
            totals: Totals::of(record.groups, &record.currency),
            counted: running.chain(ended).collect(),
            gaps: record.gaps,
            version: Some(version),
            ..Self::new(record.month)
        }
    }

    pub fn record(&self, namespace: &str, billing: &Billing, cluster_uid: &str) -> GpuUsage {
        let cluster_uid = self.cluster_uid.as_deref().unwrap_or(cluster_uid);
        let mut record = GpuUsage {
            format: FORMAT,
            cluster: billing.cluster.as_deref().unwrap_or(cluster_uid).into(),
            cluster_uid: cluster_uid.into(),
            namespace: namespace.into(),
            month: self.month,
            through: timestamp(self.through),
            currency: billing.currency.to_string(),
            groups: self.totals.groups(&billing.currency),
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
        let mut changes = Vec::new();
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
            if old.is_some_and(|old| old.is_running) && !new.is_running {
                self.pending = Some(Pending::Ending);
            }
            if !new.interval.is_empty() && new.interval.to.max(pod.created) >= now - LATE {
                self.counted.insert(pod.id.into(), new);
            }
            changes.push(Change { pod, old: counted, new });
        }
        let mut running = Vec::new();
        for ((devices, _), users) in users_of_devices(&changes) {
            let price = billing.prices.get(&*devices.model);
            let line = |user: &Change| {
                let is_preemptible = user.pod.is_preemptible;
                Line {
                    workload: user.pod.workload.clone(),
                    owner: user.pod.owner.cloned(),
                    model: devices.model.clone(),
                    is_preemptible,
                    price: price.map(|price| (billing.discounted(*price, is_preemptible), billing.currency.clone())),
                    tags: tags.clone(),
                }
            };
            self.book(devices.millionths, &users, line);
            let live = || users.iter().filter(|user| user.new.is_running);
            let each = devices.millionths / live().count().max(1) as u64;
            running.extend(live().map(|user| (line(user), each)));
        }
        self.totals.set_running(running);
        self.totals.fold();
        let gap = self.give_up(unseen, now);
        self.through = now;
        gap
    }

    /// Books the difference between what the `users` of `millionths` of a GPU have paid, and what they owe.
    fn book(&mut self, millionths: u64, users: &[&Change], line_of: impl Fn(&Change) -> Line) {
        let changed = || users.iter().filter(|user| user.has_changed());
        let why = |user: &&Change| {
            if user.new.is_running {
                Pending::Time
            } else {
                Pending::Ending
            }
        };
        let Some(pending) = changed().map(why).max() else {
            return;
        };
        self.pending = self.pending.max(Some(pending));
        let paid = Split::among(users.iter().map(|user| user.old));
        let owed = Split::among(users.iter().map(|user| user.new.interval));
        let midnight = Interval::of_month(self.month).from;
        for user in users {
            let line = line_of(user);
            for (index, day) in user.old.hull(user.new.interval).days(midnight) {
                // Only the time that is new has the activity that was seen last.
                let seen = user.pod.activity.map(|(gpus, since)| {
                    let from = if user.old.is_empty() {
                        since
                    } else {
                        since.max(user.old.to)
                    };
                    let observed = user.new.interval.within(Interval::new(from, Second::MAX)).within(day);
                    let part_of = |count| {
                        capped(
                            u128::from(owed.part(observed, millionths)) * u128::from(count)
                                / u128::from(gpus.all.max(1)),
                        )
                    };
                    (part_of(gpus.busy + gpus.idle), part_of(gpus.idle))
                });
                let paid = paid.part(user.old.within(day), millionths);
                let owed = owed.part(user.new.interval.within(day), millionths);
                match owed.cmp(&paid) {
                    Ordering::Greater => self.totals.add(&line, index, owed - paid),
                    Ordering::Less => self.totals.subtract(&line, index, paid - owed),
                    Ordering::Equal => continue,
                }
                let (known, idle) = seen.unwrap_or_default();
                self.totals.add_activity(&line, index, known, idle);
                let unwritten = self.unwritten.entry((line.tags.clone(), line.model.clone()));
                *unwritten.or_default() += i128::from(owed) - i128::from(paid);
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

    /// Notes that the record is now stored at `version`. Returns the whole seconds that this has added.
    pub fn written(&mut self, version: String) -> Vec<(Arc<Tags>, Arc<str>, u64)> {
        self.version = Some(version);
        self.pending = None;
        self.unstored_since = None;
        let mut added = Vec::new();
        // A counter cannot go down, so what was taken back is set against later seconds.
        for ((tags, model), microseconds) in self.unwritten.iter_mut().filter(|(_, time)| **time >= SECOND) {
            added.push((tags.clone(), model.clone(), capped(*microseconds / SECOND)));
            *microseconds %= SECOND;
        }
        self.unwritten.retain(|_, microseconds| *microseconds != 0);
        added
    }
}

/// The Pods that use each set of devices. Those of no claim are told apart by the id of their Pod.
fn users_of_devices<'a>(changes: &'a [Change]) -> BTreeMap<(&'a Devices, &'a str), Vec<&'a Change<'a>>> {
    let mut users: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for change in changes {
        for devices in change.pod.devices {
            let pod = if devices.claim.is_some() { "" } else { change.pod.id };
            users.entry((devices, pod)).or_default().push(change);
        }
    }
    users
}
