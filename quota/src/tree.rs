//! All quotas, each under its parent, with what their namespaces use and what is held for their children.

pub mod available;
mod forecast;
pub mod quota;
pub(crate) mod scope;
pub mod sums;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use admitd_core::k8s::quota_id::QuotaId;

pub(crate) use self::forecast::Forecast;
use self::quota::Terms;
use self::scope::Scopes;
use self::sums::{Sum, Sums};
use crate::amount::Amount;
use crate::api::cluster_gpu_quota::QuotaMode;

#[derive(Debug)]
pub struct Node {
    pub terms: Terms,
    /// `None` also if the parent is missing, or is its descendant.
    parent: Option<Arc<QuotaId>>,
    pub is_in_cycle: bool,
    /// Of the namespaces that it covers, each once.
    pub total: Sums,
    /// Of those that no child covers, and for each child the larger of its guarantee and what it holds.
    pub held: Sums,
}

impl Node {
    pub fn new(terms: Terms) -> Self {
        Self {
            terms,
            parent: None,
            is_in_cycle: false,
            total: Sums::default(),
            held: Sums::default(),
        }
    }

    /// One that is broken does, whatever mode it may have been meant to have.
    pub fn enforces(&self) -> bool {
        self.terms.mode == QuotaMode::Enforce || self.is_in_cycle
    }

    /// Why nothing under it may grow.
    pub fn defect(&self) -> Option<String> {
        match &self.terms.fault {
            Some(fault) => Some(format!("is unreadable at {fault}")),
            None => self
                .is_in_cycle
                .then(|| "is its own ancestor, by a cycle of parents".into()),
        }
    }
}

/// The quotas over one namespace.
#[derive(Clone, Debug, Default)]
pub struct Coverage {
    /// Those whose own scope has it.
    pub direct: Vec<Arc<QuotaId>>,
    /// Those that apply, in order: with their ancestors, and default ones only if there is no other.
    pub quotas: Vec<Arc<QuotaId>>,
    /// Those of them that have no child among them.
    pub leaves: Vec<Arc<QuotaId>>,
}

impl Coverage {
    pub fn has(&self, quota: &QuotaId) -> bool {
        self.quotas.binary_search_by(|own| (**own).cmp(quota)).is_ok()
    }
}

#[derive(Debug, Default)]
pub struct Tree {
    nodes: HashMap<Arc<QuotaId>, Node>,
    /// By the parent that they name, whether it exists or not.
    children: HashMap<QuotaId, BTreeSet<Arc<QuotaId>>>,
    pub scopes: Scopes,
}

impl Tree {
    pub fn node(&self, quota: &QuotaId) -> Option<&Node> {
        self.nodes.get(quota)
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.values()
    }

    pub fn children(&self, quota: &QuotaId) -> impl Iterator<Item = &Arc<QuotaId>> {
        self.children.get(quota).into_iter().flatten()
    }

    /// `node`, and then its ancestors.
    pub fn chain<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Node> {
        std::iter::successors(Some(node), |node| self.nodes.get(node.parent.as_ref()?))
    }

    /// The quota that `node` names as its parent. A default one can be nobody's.
    pub fn named_parent(&self, node: &Node) -> Option<(&Arc<QuotaId>, &Node)> {
        let parent = self.nodes.get_key_value(node.terms.parent.as_ref()?);
        parent.filter(|(_, parent)| !parent.terms.is_default)
    }

    /// All that `node` is a part of by the parents that are named. In a cycle that includes itself.
    fn named_ancestors<'a>(&'a self, mut node: &'a Node) -> Vec<&'a Arc<QuotaId>> {
        let mut ancestors = Vec::new();
        while let Some((key, parent)) = self.named_parent(node).filter(|(key, _)| !ancestors.contains(key)) {
            ancestors.push(key);
            node = parent;
        }
        ancestors
    }

    pub fn coverage(&self, direct: Vec<Arc<QuotaId>>) -> Coverage {
        let nodes = || direct.iter().filter_map(|key| Some((key, self.nodes.get(key)?)));
        let has_own_quota = nodes().any(|(_, node)| !node.terms.is_default);
        let mut quotas = BTreeSet::new();
        for (key, node) in nodes().filter(|(_, node)| !node.terms.is_default || !has_own_quota) {
            quotas.insert(key);
            quotas.extend(self.named_ancestors(node));
        }
        let parents: HashSet<_> = quotas
            .iter()
            .filter_map(|key| self.nodes[*key].parent.as_ref())
            .collect();
        Coverage {
            leaves: quotas
                .iter()
                .copied()
                .filter(|key| !parents.contains(key))
                .cloned()
                .collect(),
            quotas: quotas.into_iter().cloned().collect(),
            direct,
        }
    }

    /// Takes up that `before` in a namespace has become `after`.
    pub fn replace(&mut self, coverage: &Coverage, sum: Sum, before: &Amount, after: &Amount) {
        for key in &coverage.quotas {
            if let Some(node) = self.nodes.get_mut(key) {
                node.total[sum] += after;
                node.total[sum] -= before;
            }
        }
        for leaf in &coverage.leaves {
            self.replace_held(leaf, sum, before, after);
        }
    }

    fn replace_held(&mut self, quota: &QuotaId, sum: Sum, before: &Amount, after: &Amount) {
        let mut forecast = Forecast::new(self, sum);
        forecast.replace(quota, before, after);
        for (key, held) in forecast.into_changes() {
            if let Some(node) = self.nodes.get_mut(&key) {
                node.held[sum] = held;
            }
        }
    }

    /// Changes terms that leave a quota in its place.
    pub fn amend(&mut self, terms: Terms) {
        if let Some(node) = self.nodes.get_mut(&terms.id) {
            node.terms = terms;
        }
    }

    /// Adds, moves or removes a quota. The sums of the namespaces under it must have been taken out.
    pub fn set(&mut self, key: &Arc<QuotaId>, terms: Option<Terms>) {
        let subtree = self.subtree(key);
        for member in &subtree {
            self.unlink(member);
        }
        if let Some(Node { terms, .. }) = self.nodes.remove(key) {
            self.scopes.remove(key, &terms.scope);
            if let Some(parent) = terms.parent
                && let Some(siblings) = self.children.get_mut(&parent)
                && siblings.remove(key)
                && siblings.is_empty()
            {
                self.children.remove(&parent);
            }
        }
        if let Some(terms) = terms {
            self.scopes.add(key, &terms.scope);
            if let Some(parent) = &terms.parent {
                self.children.entry(parent.clone()).or_default().insert(key.clone());
            }
            self.nodes.insert(key.clone(), Node::new(terms));
        }
        for member in &subtree {
            self.link(member);
        }
    }

    /// `root` and its descendants.
    fn subtree(&self, root: &Arc<QuotaId>) -> Vec<Arc<QuotaId>> {
        let mut members = vec![root.clone()];
        let mut next = 0;
        while let Some(parent) = members.get(next).cloned() {
            // Each has one parent, so a cycle can only lead back to the root.
            members.extend(self.children(&parent).filter(|child| *child != root).cloned());
            next += 1;
        }
        members
    }

    fn unlink(&mut self, quota: &QuotaId) {
        let Some(parent) = self.nodes.get_mut(quota).and_then(|node| node.parent.take()) else {
            return;
        };
        for sum in Sum::BOTH {
            let share = self.share_of_parent(quota, sum);
            self.replace_held(&parent, sum, &share, &Amount::default());
        }
    }

    fn link(&mut self, quota: &Arc<QuotaId>) {
        let Some(node) = self.nodes.get(quota) else { return };
        let is_in_cycle = self.named_ancestors(node).contains(&quota);
        let parent = self
            .named_parent(node)
            .filter(|_| !is_in_cycle)
            .map(|(key, _)| key.clone());
        if let Some(node) = self.nodes.get_mut(quota) {
            node.is_in_cycle = is_in_cycle;
            node.parent.clone_from(&parent);
        }
        let Some(parent) = parent else { return };
        for sum in Sum::BOTH {
            let share = self.share_of_parent(quota, sum);
            self.replace_held(&parent, sum, &Amount::default(), &share);
        }
    }

    fn share_of_parent(&self, quota: &QuotaId, sum: Sum) -> Amount {
        let share = |node: &Node| node.held[sum].at_least(&node.terms.guaranteed);
        self.nodes.get(quota).map(share).unwrap_or_default()
    }
}
