//! All quotas, each under its parent, with what their namespaces use and what they have committed to their children.

pub mod available;
pub mod calendar;
mod forecast;
mod quota;
pub(crate) mod scope;
pub mod spec;
pub mod sums;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use admitd_core::k8s::quota_id::QuotaId;
use jiff::Timestamp;

pub use self::forecast::Forecast;
use self::quota::InParent;
pub use self::quota::Quota;
use self::scope::Scopes;
use self::spec::QuotaSpec;
use self::sums::Sum;
use crate::amount::Amount;

/// The quotas over one namespace.
#[derive(Clone, Debug, Default)]
pub struct Coverage {
    /// The quotas whose own scope has the namespace.
    pub direct: Vec<Arc<QuotaId>>,
    /// The quotas that apply, in order: the direct ones with their ancestors. Default ones apply unless another
    /// [replaces](QuotaSpec::replaces_default_in) them.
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
    /// The ids of the quotas that have bookings.
    booked: BTreeSet<Arc<QuotaId>>,
    version: u64,
    pub scopes: Scopes,
}

impl Tree {
    pub fn quota(&self, id: &QuotaId) -> Option<&Quota> {
        self.quotas.get(id)
    }

    /// Whether the namespaces under the quota draw on the same room. A default quota is each one's own.
    pub(crate) fn is_shared(&self, id: &QuotaId) -> bool {
        self.quota(id).is_some_and(|quota| !quota.spec.is_default)
    }

    /// A number that changes with the spec of any ClusterGPUQuota. A tenant's GPUQuota is in no tree.
    pub fn version(&self) -> u64 {
        self.version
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

    /// The part of a sum that `quota` has committed to namespaces which none of its children covers.
    pub fn outside_children(&self, quota: &Quota, sum: Sum) -> Amount {
        let children = self.children(&quota.spec.id).filter_map(|id| self.quota(id));
        let attached = children.filter(|child| child.parent.is_some());
        quota.committed[sum].beyond(
            attached
                .map(|child| child.taken_of_parent(sum, &child.committed[sum]))
                .sum::<Amount>(),
        )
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

    /// The quotas that apply in `namespace`, given those whose own scope has it.
    pub fn coverage(&self, namespace: &str, direct: Vec<Arc<QuotaId>>) -> Coverage {
        let stored = direct.iter().filter_map(|id| Some((id, self.quotas.get(id)?)));
        let (defaults, own): (Vec<_>, Vec<_>) = stored.partition(|(_, quota)| quota.spec.is_default);
        let mut quotas = BTreeSet::new();
        for (id, quota) in own {
            quotas.insert(id);
            quotas.extend(self.named_ancestors(quota));
        }
        if !quotas
            .iter()
            .any(|id| self.quotas[*id].spec.replaces_default_in(namespace))
        {
            quotas.extend(defaults.into_iter().map(|(id, _)| id));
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
            self.change(leaf, |quota| {
                quota.committed[sum] = (&quota.committed[sum] + after).beyond(before)
            });
        }
    }

    /// Changes one quota, and then each ancestor by what that does to it.
    fn change(&mut self, id: &QuotaId, edit: impl FnOnce(&mut Quota)) {
        let mut next = self.quotas.get_mut(id).and_then(|quota| quota.edited(edit));
        while let Some((parent, before, after)) = next {
            next = self
                .quotas
                .get_mut(&parent)
                .and_then(|parent| parent.edited(|parent| parent.replace_child(&before, &after)));
        }
    }

    /// Replaces the spec of a quota that keeps its place in the tree.
    pub fn amend(&mut self, spec: QuotaSpec, now: Timestamp) {
        self.note_spec(&spec.id, Some(&spec));
        self.change(&spec.id.clone(), |quota| {
            quota.spec = spec;
            quota.pass_time(now);
        });
    }

    fn note_spec(&mut self, id: &QuotaId, spec: Option<&QuotaSpec>) {
        self.version += u64::from(id.is_cluster());
        self.booked.remove(id);
        self.booked.extend(
            spec.and_then(|spec| spec.bookings().next())
                .map(|_| Arc::new(id.clone())),
        );
    }

    /// The quotas that have bookings.
    pub fn booked(&self) -> impl Iterator<Item = &Quota> {
        self.booked.iter().filter_map(|id| self.quota(id))
    }

    /// Lets raises and bookings start and end.
    pub fn pass_time(&mut self, now: Timestamp) {
        let raised = self.quotas.iter().filter(|(_, quota)| !quota.spec.additions.is_empty());
        for id in raised.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.change(&id, |quota| quota.pass_time(now));
        }
    }

    /// Adds, moves or removes a quota. The sums of the namespaces under it must have been taken out.
    pub fn set(&mut self, id: &Arc<QuotaId>, spec: Option<QuotaSpec>, now: Timestamp) {
        self.note_spec(id, spec.as_ref());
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
            self.quotas.insert(id.clone(), Quota::new(spec, now));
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
        let Some(quota) = self.quotas.get_mut(id) else { return };
        let Some(parent) = quota.parent.take() else { return };
        let before = quota.in_parent();
        self.change(&parent, |parent| parent.replace_child(&before, &InParent::default()));
    }

    fn attach_to_parent(&mut self, id: &Arc<QuotaId>) {
        let Some(quota) = self.quotas.get(id) else { return };
        let is_in_cycle = self.named_ancestors(quota).contains(&id);
        let parent = self
            .named_parent(quota)
            .filter(|_| !is_in_cycle)
            .map(|(id, _)| id.clone());
        let Some(quota) = self.quotas.get_mut(id) else { return };
        quota.is_in_cycle = is_in_cycle;
        quota.parent.clone_from(&parent);
        let after = quota.in_parent();
        if let Some(parent) = parent {
            self.change(&parent, |parent| parent.replace_child(&InParent::default(), &after));
        }
    }
}
