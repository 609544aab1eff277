//! What quotas would hold after some changes, without making them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Tree;
use crate::k8s::resource::Key;
use crate::quota::amount::Amount;
use crate::quota::sums::Sum;

#[derive(Clone)]
pub(in crate::quota) struct Forecast<'a> {
    tree: &'a Tree,
    sum: Sum,
    earlier: Option<&'a Self>,
    held: BTreeMap<&'a Arc<Key>, Amount>,
}

impl<'a> Forecast<'a> {
    pub fn new(tree: &'a Tree, sum: Sum) -> Self {
        Self {
            tree,
            sum,
            earlier: None,
            held: BTreeMap::new(),
        }
    }

    /// One that starts from this one.
    pub fn further(&'a self) -> Self {
        Self {
            earlier: Some(self),
            ..Self::new(self.tree, self.sum)
        }
    }

    pub fn held(&self, quota: &Key) -> Amount {
        match self.tree.nodes.get_key_value(quota) {
            Some((key, node)) => self.changed(key).unwrap_or(&node.held[self.sum]).clone(),
            None => Amount::default(),
        }
    }

    fn changed(&self, quota: &Arc<Key>) -> Option<&Amount> {
        self.held.get(quota).or_else(|| self.earlier?.changed(quota))
    }

    /// Has `quota` hold `after` in place of `before`. Its parent feels only what lies beyond its guarantee.
    pub fn replace(&mut self, quota: &Key, before: &Amount, after: &Amount) {
        let mut before = before.clone();
        let mut after = after.clone();
        let mut next = self.tree.nodes.get_key_value(quota);
        while let Some((key, node)) = next.filter(|_| before != after) {
            let old = self.changed(key).unwrap_or(&node.held[self.sum]);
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

    pub(super) fn into_changes(self) -> Vec<(Arc<Key>, Amount)> {
        self.held.into_iter().map(|(key, held)| (key.clone(), held)).collect()
    }
}
