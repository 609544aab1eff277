//! What is left under a quota. Denials, warnings, status and reports all work it out here.
//!
//! A guarantee counts against the parent even when unused, so growth inside it needs no room further up. Say
//! `research` has a limit of 16, its child `speech` is guaranteed 4 and uses 1, and its child `vision` uses 10:
//!
//! | `speech` adds | `research` has committed | Fits |
//! | --- | --- | --- |
//! | 0 to 3 | 14 | yes |
//! | 5 | 16 | yes, and so 5 are available |
//! | 6 | 17 | no |
//!
//! Regular work has no end, so growth must also fit at the start of each booking that is to come. If a third child has
//! booked 2 for next week, only 3 are available to `speech`.

use std::convert::Infallible;

use admitd_core::store::Reader;
use jiff::Timestamp;

use super::forecast::Forecast;
use super::quota::Quota;
use super::sums::Sum;
use crate::amount::{Amount, ByMeasure, Measure, capped};
use crate::api::token_budget::TokenBudget;

/// The quotas over one namespace, each with what it has committed.
#[derive(Default)]
pub struct Headroom<'a> {
    /// The quotas in the order of their ids.
    quotas: Vec<Room<'a>>,
    /// The same quotas at the start of each booking whose room is kept.
    at_bookings: Vec<Self>,
}

struct Room<'a> {
    quota: &'a Quota,
    committed: Amount,
    /// The part of its guarantee that it has not committed.
    unused: Amount,
}

impl<'a> Headroom<'a> {
    /// `quotas` must have the ancestors of each of them. `outside_trees` gives what a quota has committed that has
    /// neither parent nor children, and `forecast` what the others have.
    pub fn new(
        quotas: impl Iterator<Item = &'a Quota>,
        mut forecast: Forecast<'a>,
        outside_trees: impl Fn(&Quota) -> Amount,
        now: Timestamp,
    ) -> Self {
        let mut quotas: Vec<_> = quotas.collect();
        quotas.sort_by_key(|quota| &quota.spec.id);
        let sum = forecast.sum;
        let at_bookings = match sum {
            Sum::Used => Self::at_bookings(&quotas, &forecast, now),
            Sum::Regular | Sum::Running => Vec::new(),
        };
        // Other work may have stayed in a booking's room, so growth in that room must fit the ancestors like any other.
        for quota in quotas
            .iter()
            .filter(|quota| quota.kept_in(sum).exceeds(&quota.spec.guaranteed))
        {
            forecast.assume(quota, quota.spec.guaranteed.clone(), ByMeasure::new());
        }
        let room = |quota: &'a Quota| {
            let is_in_tree = quota.parent.is_some() || forecast.tree.children(&quota.spec.id).next().is_some();
            let committed = match is_in_tree && !quota.spec.is_default {
                true => forecast.committed(quota).clone(),
                false => outside_trees(quota),
            };
            Room {
                quota,
                unused: forecast.kept_for(quota).beyond(&committed),
                committed,
            }
        };
        Self {
            quotas: quotas.into_iter().map(room).collect(),
            at_bookings,
        }
    }

    fn at_bookings(quotas: &[&'a Quota], present: &Forecast<'a>, now: Timestamp) -> Vec<Self> {
        let mut changes = Vec::new();
        let is_listed = |top: &Quota| {
            quotas
                .binary_search_by_key(&&top.spec.id, |quota| &quota.spec.id)
                .is_ok()
        };
        let is_in_same_tree = |quota: &&'a Quota| present.tree.chain(quota).last().is_some_and(is_listed);
        for quota in present.tree.booked().filter(is_in_same_tree) {
            for booking in quota.spec.bookings().filter(|booking| booking.hold_from <= Some(now)) {
                changes.extend([(booking.period.until, false, quota), (booking.period.from, true, quota)]);
            }
        }
        changes.retain(|(time, ..)| *time > now);
        changes.sort_by_key(|(time, ..)| *time);

        let mut forecast = present.clone();
        let mut at_bookings = Vec::new();
        for at_once in changes.chunk_by(|one, other| one.0 == other.0) {
            for &(time, _, quota) in at_once {
                // The work that only a booking allows is taken to end with it, so that the next can have the room.
                let limits = quota.spec.limits(time).map(|(measure, limit)| (measure.clone(), limit));
                let limits = limits
                    .filter(|_| quota.guaranteed.exceeds(&quota.spec.guaranteed))
                    .collect();
                forecast.assume(quota, quota.spec.guaranteed_at(time, now), limits);
            }
            if let Some(&(time, ..)) = at_once.iter().find(|(_, is_start, _)| *is_start) {
                at_bookings.push(Self {
                    quotas: quotas
                        .iter()
                        .map(|quota| Room::at(quota, [(present, now), (&forecast, time)]))
                        .collect(),
                    at_bookings: Vec::new(),
                });
            }
        }
        at_bookings
    }

    /// Whether `quota` stays within `limit` if the namespace adds `added`, which is [exact](Amount::exactly). A quota that is over its limit already
    /// still takes growth that commits nothing more.
    pub fn fits(&self, quota: &Quota, measure: &Measure, limit: u64, added: u128) -> bool {
        let rise = self.rise(quota, measure, added);
        (rise == 0 || self.committed(quota, measure) + rise <= measure.exactly(limit))
            && self
                .at_bookings
                .iter()
                .all(|later| later.fits(quota, measure, limit, added))
    }

    /// The most that `quota` would have committed if the namespace added `added`.
    pub fn committed_with(&self, quota: &Quota, measure: &Measure, added: u128) -> u64 {
        let later = self
            .at_bookings
            .iter()
            .map(|later| later.committed_with(quota, measure, added));
        later.fold(
            measure.rounded(self.committed(quota, measure) + self.rise(quota, measure, added)),
            u64::max,
        )
    }

    /// The amount that `quota` and its ancestors would let the namespace add now, by each measure that one of them
    /// limits.
    pub fn available(&self, quota: &Quota, namespace: Option<&str>, read: Reader, now: Timestamp) -> ByMeasure {
        let mut available = ByMeasure::new();
        for other in std::iter::successors(Some(quota), |other| self.parent_of(other)) {
            if !other.enforces() && other.spec.id != quota.spec.id {
                continue;
            }
            if admits_no_growth(other, namespace, read, now) {
                return ByMeasure::from([(Measure::Gpus, 0)]);
            }
            for (measure, limit) in other.spec.limits(now) {
                let most = self.most_that_fits(other, measure, limit);
                let least = available.entry(measure.clone()).or_insert(most);
                *least = most.min(*least);
            }
        }
        // An H100 is a GPU too.
        let gpus = available.get(&Measure::Gpus).copied().unwrap_or(u64::MAX);
        for (_, left) in available
            .iter_mut()
            .filter(|(measure, _)| matches!(measure, Measure::Model(_)))
        {
            *left = gpus.min(*left);
        }
        available
    }

    fn most_that_fits(&self, quota: &Quota, measure: &Measure, limit: u64) -> u64 {
        let free = measure.exactly(limit).saturating_sub(self.committed(quota, measure));
        let at_most = capped((free + self.unused_below(quota, measure)) / measure.exactly(1));
        let fits = |added: u64| Ok::<_, Infallible>(self.fits(quota, measure, limit, measure.exactly(added)));
        // It is less only where two children cover the namespace, so that each GPU is committed twice.
        let at_least = if fits(at_most) == Ok(true) { at_most } else { 0 };
        let Ok(most) = largest_fitting(at_least, at_most, fits);
        most
    }

    /// The rise in what `quota` has committed if the namespace adds `added`.
    fn rise(&self, quota: &Quota, measure: &Measure, added: u128) -> u128 {
        let through = |child| {
            self.rise(child, measure, added)
                .saturating_sub(self.unused(child, measure))
        };
        self.children_of(quota)
            .map(through)
            .reduce(u128::saturating_add)
            .unwrap_or(added)
    }

    fn unused(&self, quota: &Quota, measure: &Measure) -> u128 {
        self.room(quota).map_or(0, |room| room.unused.exactly(measure))
    }

    fn unused_below(&self, quota: &Quota, measure: &Measure) -> u128 {
        let of = |child| self.unused(child, measure) + self.unused_below(child, measure);
        self.children_of(quota).map(of).sum()
    }

    fn committed(&self, quota: &Quota, measure: &Measure) -> u128 {
        self.room(quota).map_or(0, |room| room.committed.exactly(measure))
    }

    fn room(&self, quota: &Quota) -> Option<&Room<'a>> {
        let found = self
            .quotas
            .binary_search_by_key(&&quota.spec.id, |room| &room.quota.spec.id);
        self.quotas.get(found.ok()?)
    }

    /// The children of `quota` that cover the namespace.
    pub fn children_of(&self, quota: &Quota) -> impl Iterator<Item = &'a Quota> {
        let id = &quota.spec.id;
        let quotas = self.quotas.iter().map(|room| room.quota);
        // Only ClusterGPUQuotas form trees, and a tenant may have made any number of the others.
        let in_trees = quotas.take_while(|other| id.is_cluster() && other.spec.id.is_cluster());
        in_trees.filter(move |other| other.parent.as_deref() == Some(id))
    }

    fn parent_of(&self, quota: &Quota) -> Option<&'a Quota> {
        let parent = quota.parent.as_deref()?;
        self.quotas
            .iter()
            .map(|room| room.quota)
            .find(|other| other.spec.id == *parent)
    }
}

impl<'a> Room<'a> {
    /// The room under `quota` at a later time, as far as that differs from the present by what is booked.
    fn at(quota: &'a Quota, [(present, now), (later, time)]: [(&Forecast<'a>, Timestamp); 2]) -> Self {
        let limits = |time| -> Amount {
            quota
                .spec
                .limits(time)
                .map(|(measure, limit)| Amount::of(measure, limit))
                .sum()
        };
        let committed = later.committed(quota);
        Self {
            quota,
            // It is compared with the present limits.
            committed: match committed.exceeds(present.committed(quota)) {
                true => (committed + limits(now)).beyond(limits(time)),
                false => Amount::default(),
            },
            unused: later.kept_for(quota).at_least(&quota.guaranteed).beyond(committed),
        }
    }
}

/// Whether `quota` is broken or has spent a budget, so that nothing under it may grow, whatever room there is.
pub(crate) fn admits_no_growth(quota: &Quota, namespace: Option<&str>, read: Reader, now: Timestamp) -> bool {
    quota.defect().is_some()
        || quota.unknown_models().is_some()
        || has_spent_a_budget(quota, namespace, read, now)
        || (quota.spec.token_budget.is_some() && token_budget(quota, read).is_none())
}

pub(crate) fn has_spent_a_budget(quota: &Quota, namespace: Option<&str>, read: Reader, now: Timestamp) -> bool {
    quota.spec.is_spent(namespace, now) || token_budget(quota, read).is_some_and(TokenBudget::is_spent)
}

fn token_budget<'a>(quota: &Quota, read: Reader<'a>) -> Option<&'a TokenBudget> {
    read.get(quota.spec.id.namespace(), quota.spec.token_budget.as_ref()?)
        .unwrap_or_default()
}

/// The largest number from `low` to `high` that `fits`. All numbers below one that fits must fit too.
pub fn largest_fitting<E>(mut low: u64, mut high: u64, mut fits: impl FnMut(u64) -> Result<bool, E>) -> Result<u64, E> {
    while low < high {
        let middle = low + (high - low).div_ceil(2);
        if fits(middle)? {
            low = middle;
        } else {
            high = middle - 1;
        }
    }
    Ok(low)
}
