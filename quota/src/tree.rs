//! All quotas, each under its parent, with what their namespaces use and what they have committed to their children.

pub mod available;
mod forecast;
pub(crate) mod scope;
pub mod spec;
pub mod sums;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use admitd_core::k8s::quota_id::QuotaId;

pub(crate) use self::forecast::Forecast;
use self::scope::Scopes;
use self::spec::QuotaSpec;
use self::sums::{Sum, Sums};
use crate::amount::Amount;
use crate::api::cluster_gpu_quota::QuotaMode;

/// A GPUQuota or a ClusterGPUQuota, with its place in the tree and its sums.
#[derive(Debug)]
pub struct Quota {
    pub spec: QuotaSpec,
    /// `None` also if the parent is missing, or is its descendant.
    parent: Option<Arc<QuotaId>>,
    pub is_in_cycle: bool,
    /// The usage of the namespaces that the quota covers, each counted once.
    pub total: Sums,
    /// The amount that counts against the limits: the usage of the namespaces that no child covers, and for each child
    /// the larger of its guarantee and what it has committed. `available` has an example.
    pub committed: Sums,
}

impl Quota {
    pub fn new(spec: QuotaSpec) -> Self {
        Self {
            spec,
            parent: None,
            is_in_cycle: false,
            total: Sums::default(),
            committed: Sums::default(),
        }
    }

    /// Whether this quota denies requests. A quota in a cycle of parents always does, even in warn mode.
    pub fn enforces(&self) -> bool {
        self.spec.mode == QuotaMode::Enforce || self.is_in_cycle
    }

    /// Why nothing under it may grow.
    pub fn defect(&self) -> Option<String> {
        match &self.spec.fault {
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
    /// The quotas whose own scope has the namespace.
    pub direct: Vec<Arc<QuotaId>>,
    /// The quotas that apply, in order: the direct ones with their ancestors, and default ones only if there is no
    /// other.
    pub quotas: Vec<Arc<QuotaId>>,
    /// The quotas that apply and have no child that applies.
    pub leaves: Vec<Arc<QuotaId>>,
}

impl Coverage {
    pub fn has(&self, id: &QuotaId) -> bool {
        self.quotas.binary_search_by(|own| (**own).cmp(id)).is_ok()
    }
}

#[derive(Debug, Default)]
pub struct Tree {
    quotas: HashMap<Arc<QuotaId>, Quota>,
    /// The ids of the quotas that name each parent, whether that parent exists or not.
    children: HashMap<QuotaId, BTreeSet<Arc<QuotaId>>>,
    pub scopes: Scopes,
}

impl Tree {
    pub fn quota(&self, id: &QuotaId) -> Option<&Quota> {
        self.quotas.get(id)
    }

    pub fn quotas(&self) -> impl Iterator<Item = &Quota> {
        self.quotas.values()
    }

    pub fn children(&self, id: &QuotaId) -> impl Iterator<Item = &Arc<QuotaId>> {
        self.children.get(id).into_iter().flatten()
    }

    /// `node`, and then its ancestors.
    pub fn chain<'a>(&'a self, quota: &'a Quota) -> impl Iterator<Item = &'a Quota> {
        std::iter::successors(Some(quota), |quota| self.quotas.get(quota.parent.as_ref()?))
    }

    /// The quota that `node` names as its parent. A default one can be nobody's.
    pub fn named_parent(&self, quota: &Quota) -> Option<(&Arc<QuotaId>, &Quota)> {
        let parent = self.quotas.get_key_value(quota.spec.parent.as_ref()?);
        parent.filter(|(_, parent)| !parent.spec.is_default)
    }

    /// The ancestors of `quota` by the parents that are named. In a cycle they include `quota` itself.
    fn named_ancestors<'a>(&'a self, mut quota: &'a Quota) -> Vec<&'a Arc<QuotaId>> {
        let mut ancestors = Vec::new();
        while let Some((id, parent)) = self.named_parent(quota).filter(|(id, _)| !ancestors.contains(id)) {
            ancestors.push(id);
            quota = parent;
        }
        ancestors
    }

    pub fn coverage(&self, direct: Vec<Arc<QuotaId>>) -> Coverage {
        let own = || direct.iter().filter_map(|id| Some((id, self.quotas.get(id)?)));
        let has_own_quota = own().any(|(_, quota)| !quota.spec.is_default);
        let mut quotas = BTreeSet::new();
        for (id, quota) in own().filter(|(_, quota)| !quota.spec.is_default || !has_own_quota) {
            quotas.insert(id);
            quotas.extend(self.named_ancestors(quota));
        }
        let parents: HashSet<_> = quotas
            .iter()
            .filter_map(|id| self.quotas[*id].parent.as_ref())
            .collect();
        Coverage {
            leaves: quotas
                .iter()
                .copied()
                .filter(|id| !parents.contains(id))
                .cloned()
                .collect(),
            quotas: quotas.into_iter().cloned().collect(),
            direct,
        }
    }

    /// Updates the sums after `before` in a namespace has become `after`.
    pub fn replace(&mut self, coverage: &Coverage, sum: Sum, before: &Amount, after: &Amount) {
        for id in &coverage.quotas {
            if let Some(quota) = self.quotas.get_mut(id) {
                quota.total[sum] += after;
                quota.total[sum] -= before;
            }
        }
        for leaf in &coverage.leaves {
            self.replace_committed(leaf, sum, before, after);
        }
    }

    fn replace_committed(&mut self, id: &QuotaId, sum: Sum, before: &Amount, after: &Amount) {
        let mut forecast = Forecast::new(self, sum);
        forecast.replace(id, before, after);
        for (id, committed) in forecast.into_changes() {
            if let Some(quota) = self.quotas.get_mut(&id) {
                quota.committed[sum] = committed;
            }
        }
    }

    /// Replaces the spec of a quota that keeps its place in the tree.
    pub fn amend(&mut self, spec: QuotaSpec) {
        if let Some(quota) = self.quotas.get_mut(&spec.id) {
            quota.spec = spec;
        }
    }

    /// Adds, moves or removes a quota. The sums of the namespaces under it must have been taken out.
    pub fn set(&mut self, id: &Arc<QuotaId>, spec: Option<QuotaSpec>) {
        let subtree = self.subtree(id);
        for member in &subtree {
            self.detach_from_parent(member);
        }
        if let Some(Quota { spec, .. }) = self.quotas.remove(id) {
            self.scopes.remove(id, &spec.scope);
            if let Some(parent) = spec.parent
                && let Some(siblings) = self.children.get_mut(&parent)
                && siblings.remove(id)
                && siblings.is_empty()
            {
                self.children.remove(&parent);
            }
        }
        if let Some(spec) = spec {
            self.scopes.add(id, &spec.scope);
            if let Some(parent) = &spec.parent {
                self.children.entry(parent.clone()).or_default().insert(id.clone());
            }
            self.quotas.insert(id.clone(), Quota::new(spec));
        }
        for member in &subtree {
            self.attach_to_parent(member);
        }
    }

    /// `top` and its descendants.
    fn subtree(&self, top: &Arc<QuotaId>) -> Vec<Arc<QuotaId>> {
        let mut members = vec![top.clone()];
        let mut next = 0;
        while let Some(parent) = members.get(next).cloned() {
            // Each quota has one parent, so a cycle can only lead back to the top.
            members.extend(self.children(&parent).filter(|child| *child != top).cloned());
            next += 1;
        }
        members
    }

    fn detach_from_parent(&mut self, id: &QuotaId) {
        let Some(parent) = self.quotas.get_mut(id).and_then(|quota| quota.parent.take()) else {
            return;
        };
        for sum in Sum::BOTH {
            let committed = self.committed_by_parent(id, sum);
            self.replace_committed(&parent, sum, &committed, &Amount::default());
        }
    }

    fn attach_to_parent(&mut self, id: &Arc<QuotaId>) {
        let Some(quota) = self.quotas.get(id) else { return };
        let is_in_cycle = self.named_ancestors(quota).contains(&id);
        let parent = self
            .named_parent(quota)
            .filter(|_| !is_in_cycle)
            .map(|(id, _)| id.clone());
        if let Some(quota) = self.quotas.get_mut(id) {
            quota.is_in_cycle = is_in_cycle;
            quota.parent.clone_from(&parent);
        }
        let Some(parent) = parent else { return };
        for sum in Sum::BOTH {
            let committed = self.committed_by_parent(id, sum);
            self.replace_committed(&parent, sum, &Amount::default(), &committed);
        }
    }

    fn committed_by_parent(&self, id: &QuotaId, sum: Sum) -> Amount {
        let committed = |quota: &Quota| quota.committed[sum].at_least(&quota.spec.guaranteed);
        self.quotas.get(id).map(committed).unwrap_or_default()
    }
}
