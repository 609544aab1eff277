//! Whether the quotas over a namespace have room to spare for an allowance.

use std::hash::{DefaultHasher, Hash, Hasher};

use admitd_core::store::Reader;
use jiff::Timestamp;

use crate::admit::affected::AffectedWorkload;
use crate::admit::projected::ProjectedUsage;
use crate::amount::Amount;
use crate::ledger::format::{Allowance, Ledger, pod_or_claim};
use crate::tree::available::admits_no_growth;
use crate::tree::sums::Sum;
use crate::usage::UsageView;
use crate::usage::reservations::Reservations;

/// A replica's allowances must fit this many times over, so that its crash strands at most a quarter of what was free.
const MARGIN: u64 = 4;
/// A smaller allowance would save no write.
const FEWEST_WRITES: u64 = 4;

/// A hash of the quotas over a namespace, of their limits, and of the version of the trees with their guarantees.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Limits(u64);

impl Limits {
    /// `None` if a budget or a floor on priorities would deny new work of `affected`. Telling new work from a
    /// replacement takes all writes in flight, which only a round knows.
    pub fn of(namespace: &str, affected: &[AffectedWorkload], view: UsageView, now: Timestamp) -> Option<Self> {
        let (read, mut hasher) = (Reader::as_is(view.store), DefaultHasher::new());
        view.usage.tree().version().hash(&mut hasher);
        for quota in view
            .usage
            .covering(namespace, read)
            .ok()?
            .into_iter()
            .filter(|quota| quota.enforces())
        {
            let is_below_floor = |own: &AffectedWorkload| quota.spec.floor > Some(own.new.demand.priority);
            if admits_no_growth(quota, Some(namespace), read, now) || affected.iter().any(is_below_floor) {
                return None;
            }
            quota.spec.id.hash(&mut hasher);
            for (measure, limit) in quota.spec.limits(now) {
                (measure, limit).hash(&mut hasher);
            }
        }
        Some(Self(hasher.finish()))
    }
}

/// All that is reserved, with the holder's own allowances at their margin.
pub(super) struct Room<'a> {
    reservations: Reservations,
    view: UsageView<'a>,
    now: Timestamp,
}

impl<'a> Room<'a> {
    pub fn beside(ledger: &Ledger, holder: &str, view: UsageView<'a>, now: Timestamp) -> Self {
        let mut reservations = ledger.reservations();
        for allowance in &ledger.allowances {
            allowance.add_to(&mut reservations, if allowance.holder == holder { MARGIN } else { 1 });
        }
        Self {
            reservations,
            view,
            now,
        }
    }

    /// The room for as many of `writes` of the size `unit` as there is ample room for.
    pub fn for_writes(&self, namespace: &str, resource: &str, unit: &Amount, writes: u64) -> Option<Amount> {
        let mut quotas = self
            .view
            .usage
            .covering(namespace, Reader::as_is(self.view.store))
            .ok()?;
        quotas.retain(|quota| quota.enforces());
        let sums = Sum::ALL
            .into_iter()
            .filter(|sum| *sum == Sum::Used || pod_or_claim(resource).is_some());
        let sums: Vec<_> = sums
            .map(|sum| ProjectedUsage::beside(&self.reservations, sum, namespace, self.view, self.now))
            .collect();
        let is_ample = |amount: &Amount| {
            let with_margin = amount.times(MARGIN);
            quotas
                .iter()
                .all(|quota| sums.iter().all(|sum| sum.overruns(quota, &with_margin).is_empty()))
        };
        let halved = std::iter::successors(Some(writes), |writes| Some(writes / 2));
        halved
            .take_while(|writes| *writes >= FEWEST_WRITES)
            .map(|writes| unit.times(writes))
            .find(is_ample)
    }

    pub fn take(&mut self, allowance: &Allowance) {
        allowance.add_to(&mut self.reservations, MARGIN);
    }
}
