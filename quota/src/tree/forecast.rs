//! The amounts that quotas would have committed after some changes, without making them.

use std::collections::BTreeMap;

use admitd_core::k8s::quota_id::QuotaId;

use super::sums::Sum;
use super::{Quota, Tree};
use crate::amount::{Amount, ByMeasure};

#[derive(Clone)]
pub struct Forecast<'a> {
    pub(super) tree: &'a Tree,
    pub(super) sum: Sum,
    committed: BTreeMap<&'a QuotaId, Amount>,
    /// The quotas that are taken to have another guarantee, and maybe limits that their use is cut to.
    assumed: BTreeMap<&'a QuotaId, (Amount, ByMeasure)>,
}

impl<'a> Forecast<'a> {
    pub fn new(tree: &'a Tree, sum: Sum) -> Self {
        Self {
            tree,
            sum,
            committed: BTreeMap::new(),
            assumed: BTreeMap::new(),
        }
    }

    pub(super) fn committed(&self, quota: &'a Quota) -> &Amount {
        self.committed.get(&quota.spec.id).unwrap_or(&quota.committed[self.sum])
    }

    /// The amount that the parent of `quota` keeps for it.
    pub(super) fn kept_for(&self, quota: &'a Quota) -> &Amount {
        let assumed = self.assumed.get(&quota.spec.id);
        assumed.map_or(quota.kept_in(self.sum), |(guaranteed, _)| guaranteed)
    }

    fn taken_of_parent(&self, quota: &'a Quota) -> Amount {
        let contained = quota.contained(self.sum, self.committed(quota));
        match self.assumed.get(&quota.spec.id) {
            Some((guaranteed, limits)) => contained.at_most(limits).at_least(guaranteed),
            None => contained.at_least(quota.kept_in(self.sum)),
        }
    }

    /// Makes `id` commit `after` in place of `before`. Its parent changes only by what lies beyond its guarantee.
    pub fn replace(&mut self, id: &QuotaId, before: &Amount, after: &Amount) {
        let Some(quota) = self.tree.quota(id).filter(|_| before != after) else {
            return;
        };
        self.change(quota, |forecast| {
            let committed = (forecast.committed(quota) + after).beyond(before);
            forecast.committed.insert(&quota.spec.id, committed);
        });
    }

    /// Takes `quota` to be `guaranteed` another amount, and to use no more than `limits`.
    pub(super) fn assume(&mut self, quota: &'a Quota, guaranteed: Amount, limits: ByMeasure) {
        self.change(quota, |forecast| {
            forecast.assumed.insert(&quota.spec.id, (guaranteed, limits));
        });
    }

    fn change(&mut self, quota: &'a Quota, edit: impl FnOnce(&mut Self)) {
        let Some(parent) = &quota.parent else {
            return edit(self);
        };
        let before = self.taken_of_parent(quota);
        edit(self);
        self.replace(parent, &before, &self.taken_of_parent(quota));
    }
}
