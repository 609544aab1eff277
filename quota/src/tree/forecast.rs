//! The amounts that quotas would have committed after some changes, without making them.

use std::collections::BTreeMap;
use std::sync::Arc;

use admitd_core::k8s::quota_id::QuotaId;

use super::Tree;
use super::sums::Sum;
use crate::amount::Amount;

pub(crate) struct Forecast<'a> {
    tree: &'a Tree,
    sum: Sum,

    committed: BTreeMap<&'a Arc<QuotaId>, Amount>,
}

impl<'a> Forecast<'a> {
    pub fn new(tree: &'a Tree, sum: Sum) -> Self {
        Self {
            tree,
            sum,

            committed: BTreeMap::new(),
        }
    }

    pub fn committed(&self, id: &QuotaId) -> Amount {
        match self.tree.quotas.get_key_value(id) {
            Some((id, quota)) => self.committed.get(id).unwrap_or(&quota.committed[self.sum]).clone(),
            None => Amount::default(),
        }
    }

    /// Makes `id` commit `after` in place of `before`. Its parent changes only by what lies beyond its guarantee.
    pub fn replace(&mut self, id: &QuotaId, before: &Amount, after: &Amount) {
        let mut before = before.clone();
        let mut after = after.clone();
        let mut next = self.tree.quotas.get_key_value(id);
        while let Some((id, quota)) = next.filter(|_| before != after) {
            let old = self.committed.get(id).unwrap_or(&quota.committed[self.sum]);
            let new = (old + after).beyond(before);
            before = quota.taken_of_parent(self.sum, old);
            after = quota.taken_of_parent(self.sum, &new);
            self.committed.insert(id, new);
            next = quota
                .parent
                .as_ref()
                .and_then(|parent| self.tree.quotas.get_key_value(parent));
        }
    }
}
