//! What quotas would hold after some changes, without making them.

use std::collections::BTreeMap;
use std::sync::Arc;

use admitd_core::k8s::quota_id::QuotaId;

use super::Tree;
use super::sums::Sum;
use crate::amount::Amount;

pub(crate) struct Forecast<'a> {
    tree: &'a Tree,
    sum: Sum,

    held: BTreeMap<&'a Arc<QuotaId>, Amount>,
}

impl<'a> Forecast<'a> {
    pub fn new(tree: &'a Tree, sum: Sum) -> Self {
        Self {
            tree,
            sum,

            held: BTreeMap::new(),
        }
    }

    pub fn held(&self, quota: &QuotaId) -> Amount {
        match self.tree.nodes.get_key_value(quota) {
            Some((key, node)) => self.held.get(key).unwrap_or(&node.held[self.sum]).clone(),
            None => Amount::default(),
        }
    }

    /// Has `quota` hold `after` in place of `before`. Its parent feels only what lies beyond its guarantee.
    pub fn replace(&mut self, quota: &QuotaId, before: &Amount, after: &Amount) {
        let mut before = before.clone();
        let mut after = after.clone();
        let mut next = self.tree.nodes.get_key_value(quota);
        while let Some((key, node)) = next.filter(|_| before != after) {
            let old = self.held.get(key).unwrap_or(&node.held[self.sum]);
            let new = (old + after).beyond(before);
            before = old.at_least(&node.terms.guaranteed);
            after = new.at_least(&node.terms.guaranteed);
            self.held.insert(key, new);
            next = node
                .parent
                .as_ref()
                .and_then(|parent| self.tree.nodes.get_key_value(parent));
        }
    }

    pub(super) fn into_changes(self) -> Vec<(Arc<QuotaId>, Amount)> {
        self.held.into_iter().map(|(key, held)| (key.clone(), held)).collect()
    }
}
