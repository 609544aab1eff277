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

use std::convert::Infallible;

use admitd_core::store::Reader;
use jiff::Timestamp;

use super::quota::Quota;
use crate::amount::{Amount, ByMeasure, Measure, capped};
use crate::api::token_budget::TokenBudget;

/// The quotas over one namespace, each with what it has committed.
#[derive(Default)]
pub struct Headroom<'a> {
    /// The quotas in the order of their ids, each with what it has committed.
    quotas: Vec<(&'a Quota, Amount)>,
}

impl<'a> Headroom<'a> {
    /// `quotas` must have the ancestors of each of them.
    pub fn new(quotas: impl Iterator<Item = &'a Quota>, committed: impl Fn(&Quota) -> Amount) -> Self {
        let mut quotas: Vec<_> = quotas.map(|quota| (quota, committed(quota))).collect();
        quotas.sort_by_key(|(quota, _)| &quota.spec.id);
        Self { quotas }
    }

    /// Whether `quota` stays within `limit` if the namespace adds `added`, which is [exact](Amount::exactly). A quota that is over its limit already
    /// still takes growth that commits nothing more.
    pub fn fits(&self, quota: &Quota, measure: &Measure, limit: u64, added: u128) -> bool {
        let rise = self.rise(quota, measure, added);
        rise == 0 || self.committed(quota, measure) + rise <= measure.exactly(limit)
    }

    /// The amount that `quota` would have committed if the namespace added `added`.
    pub fn committed_with(&self, quota: &Quota, measure: &Measure, added: u128) -> u64 {
        measure.rounded(self.committed(quota, measure) + self.rise(quota, measure, added))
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

    /// The part of the guarantee of `quota` that it has not committed.
    fn unused(&self, quota: &Quota, measure: &Measure) -> u128 {
        let guaranteed = quota.spec.guaranteed.exactly(measure);
        guaranteed.saturating_sub(self.committed(quota, measure))
    }

    fn unused_below(&self, quota: &Quota, measure: &Measure) -> u128 {
        let of = |child| self.unused(child, measure) + self.unused_below(child, measure);
        self.children_of(quota).map(of).sum()
    }

    fn committed(&self, quota: &Quota, measure: &Measure) -> u128 {
        let found = self
            .quotas
            .binary_search_by_key(&&quota.spec.id, |(own, _)| &own.spec.id);
        found.map_or(0, |index| self.quotas[index].1.exactly(measure))
    }

    /// The children of `quota` that cover the namespace.
    pub fn children_of(&self, quota: &Quota) -> impl Iterator<Item = &'a Quota> {
        let id = &quota.spec.id;
        let quotas = self.quotas.iter().map(|(other, _)| *other);
        // Only ClusterGPUQuotas form trees, and a tenant may have made any number of the others.
        let in_trees = quotas.take_while(|other| id.is_cluster() && other.spec.id.is_cluster());
        in_trees.filter(move |other| other.parent.as_deref() == Some(id))
    }

    fn parent_of(&self, quota: &Quota) -> Option<&'a Quota> {
        let parent = quota.parent.as_deref()?;
        self.quotas
            .iter()
            .map(|(other, _)| *other)
            .find(|other| other.spec.id == *parent)
    }
}

/// Whether `quota` is broken or has spent a budget, so that nothing under it may grow, whatever room there is.
fn admits_no_growth(quota: &Quota, namespace: Option<&str>, read: Reader, now: Timestamp) -> bool {
    let spec = &quota.spec;
    let lacks_tokens = |name: &String| {
        let budget = read.get::<TokenBudget>(spec.id.namespace(), name).unwrap_or_default();
        budget.is_none_or(TokenBudget::is_spent)
    };
    quota.defect().is_some()
        || quota.unknown_models().is_some()
        || spec.is_spent(namespace, now)
        || spec.token_budget.iter().any(lacks_tokens)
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
