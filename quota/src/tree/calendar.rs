//! Whether a quota can keep, at every time, what its descendants are guaranteed and have booked.
//!
//! Under a limit of 32, with 8 guaranteed to one team, others may book 24 in February and 24 in March. A further
//! booking of 4 that overlaps either does not fit.

use std::collections::HashSet;
use std::fmt;

use admitd_core::k8s::quota_id::QuotaId;
use jiff::Timestamp;

use super::Tree;
use super::spec::QuotaSpec;
use crate::amount::{Amount, Measure};
use crate::api::cluster_gpu_quota::Addition;

/// The deepest that a tree is followed, since a write may be about to close a cycle.
const MAX_DEPTH: usize = 16;

/// One quota and its descendants, with their guarantees and bookings.
pub struct Calendar<'a> {
    spec: &'a QuotaSpec,
    bookings: Vec<Addition>,
    /// The sum that is kept for the children that have no booking in or below them.
    kept_always: Amount,
    booked_children: Vec<Self>,
}

/// A time at which more is promised than a limit allows.
#[derive(Debug, PartialEq)]
pub struct Overbooking {
    pub quota: QuotaId,
    pub time: Timestamp,
    pub measure: Measure,
    pub promised: u64,
    pub limit: u64,
}

impl fmt::Display for Overbooking {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            quota, time, measure, ..
        } = self;
        let [promised, limit] = [self.promised, self.limit].map(|number| measure.figure(number));
        write!(
            f,
            "at {time:.0}, {promised} is guaranteed or booked under {quota}, whose limits.{measure} is {limit}"
        )
    }
}

impl Tree {
    /// The calendar of the highest ancestor of `spec`, with `spec` in the place of the stored quota of its name.
    /// It has the bookings of the quotas that `has_bookings` picks.
    pub fn calendar<'a>(&'a self, spec: &'a QuotaSpec, has_bookings: &dyn Fn(&QuotaId) -> bool) -> Calendar<'a> {
        let parent = |child: &&'a QuotaSpec| Some(&self.quota(child.parent.as_ref()?)?.spec);
        let mut seen = HashSet::new();
        let chain = std::iter::successors(Some(spec), parent).take_while(|own| seen.insert(&own.id));
        self.calendar_below(chain.last().unwrap_or(spec), spec, has_bookings, MAX_DEPTH)
    }

    fn calendar_below<'a>(
        &'a self,
        top: &'a QuotaSpec,
        written: &'a QuotaSpec,
        has_bookings: &dyn Fn(&QuotaId) -> bool,
        levels: usize,
    ) -> Calendar<'a> {
        let mut calendar = Calendar {
            spec: top,
            bookings: top.bookings().filter(|_| has_bookings(&top.id)).cloned().collect(),
            kept_always: Amount::default(),
            booked_children: Vec::new(),
        };
        let stored = self.children(&top.id).filter(|id| ***id != written.id);
        let children = stored
            .filter_map(|id| Some(&self.quota(id)?.spec))
            .chain(Some(written).filter(|own| own.parent.as_ref() == Some(&top.id)));
        for child in children.filter(|_| levels > 0) {
            let below = self.calendar_below(child, written, has_bookings, levels - 1);
            if below.bookings.is_empty() && below.booked_children.is_empty() && child.id != written.id {
                calendar.kept_always += child.guaranteed.at_least(below.kept_always);
            } else {
                calendar.booked_children.push(below);
            }
        }
        calendar
    }
}

impl Calendar<'_> {
    /// The first overbooking in the time from `from` to `until`, if `quota` has the further booking `added` in it.
    fn first_with(&self, quota: &QuotaId, added: &Amount, from: Timestamp, until: Timestamp) -> Option<Overbooking> {
        let later = self.changes().into_iter().filter(|time| from < *time && *time < until);
        std::iter::once(from).chain(later).find_map(|time| {
            let mut found = None;
            self.kept_at(time, quota, added, &mut found);
            found
        })
    }

    /// The first time from `now` on at which `booking` of `quota`, which the calendar lacks, would not fit.
    pub fn obstacle_to(&self, quota: &QuotaId, booking: &Addition, now: Timestamp) -> Option<Overbooking> {
        let (from, until) = booking.period.current_or_next(now)?;
        self.first_with(quota, &booking.amount, from.max(now), until)
    }

    /// The earliest start from `now` on at which a booking of the same size and length would fit.
    pub fn earliest_start(&self, quota: &QuotaId, booking: &Addition, now: Timestamp) -> Option<Timestamp> {
        let length = booking.period.until.duration_since(booking.period.from);
        let wanted = booking.period.from.max(now);
        self.changes()
            .into_iter()
            .filter(|start| *start > wanted)
            .find(|start| {
                let end = start.saturating_add(length).unwrap_or(Timestamp::MAX);
                self.first_with(quota, &booking.amount, *start, end).is_none()
            })
    }

    /// The first time from `now` on at which the bookings in the calendar pass a limit of `quota` or of an ancestor.
    pub fn first_overbooking(&self, quota: &QuotaId, now: Timestamp) -> Option<Overbooking> {
        self.first_with(quota, Amount::NONE, now, Timestamp::MAX)
    }

    pub fn add(&mut self, quota: &QuotaId, booking: &Addition) {
        if self.spec.id == *quota {
            self.bookings.push(booking.clone());
        }
        self.booked_children
            .iter_mut()
            .for_each(|child| child.add(quota, booking));
    }

    /// The times at which some booking starts or ends, in order.
    fn changes(&self) -> Vec<Timestamp> {
        let own = self.bookings.iter().flat_map(|own| [own.period.from, own.period.until]);
        let mut times: Vec<_> = own.chain(self.booked_children.iter().flat_map(Self::changes)).collect();
        times.sort();
        times.dedup();
        times
    }

    /// The amount that this quota's parent must keep for it at `time`, and whether `quota` is in or below it.
    /// Puts into `found` the lowest limit over `quota` that is passed.
    fn kept_at(
        &self,
        time: Timestamp,
        quota: &QuotaId,
        added: &Amount,
        found: &mut Option<Overbooking>,
    ) -> (Amount, bool) {
        let in_force = self.bookings.iter().filter(|own| own.period.has(time));
        let mut booked: Amount = in_force.map(|own| own.amount.clone()).sum();
        let mut has_quota = self.spec.id == *quota;
        if has_quota {
            booked += added;
        }
        let mut below = self.kept_always.clone();
        for child in &self.booked_children {
            let (kept, has_it) = child.kept_at(time, quota, added, found);
            below += kept;
            has_quota |= has_it;
        }
        for (measure, limit) in self.spec.written_limits().iter().filter(|_| has_quota) {
            let (promised, limit) = (below.get(measure), limit.saturating_add(booked.get(measure)));
            if promised > limit && found.is_none() {
                *found = Some(Overbooking {
                    quota: self.spec.id.clone(),
                    time,
                    measure: measure.clone(),
                    promised,
                    limit,
                });
            }
        }
        ((booked + &self.spec.guaranteed).at_least(below), has_quota)
    }
}
