//! Keeping each namespace under the quotas that cover it, as either changes.

use std::borrow::Cow;
use std::sync::Arc;

use admitd_core::k8s::quota_id::QuotaId;
use admitd_core::store::{Namespace, Reader, Source, Store, Undecided};

use super::{NamespaceUsage, Usage};
use crate::amount::Amount;
use crate::api::cluster_gpu_quota::ClusterGpuQuota;
use crate::api::gpu_quota::GpuQuota;
use crate::tree::scope::{LabelFilter, Scope, with_labels};
use crate::tree::spec::QuotaSpec;
use crate::tree::sums::Sum;
use crate::tree::{Coverage, Quota};

impl Usage {
    /// The quotas that apply in `namespace`, in order.
    pub fn covering(&self, namespace: &str, read: Reader) -> Result<Vec<&Quota>, Undecided> {
        read.table(Source::of::<GpuQuota>())?;
        read.table(Source::of::<ClusterGpuQuota>())?;
        if self.tree.scopes.read_labels() {
            // If the view lacks the Namespace, this makes it catch up.
            read.get::<Namespace>("", namespace)?;
        }
        let coverage = self.coverage(namespace, read.store());
        Ok(coverage.quotas.iter().filter_map(|key| self.tree.quota(key)).collect())
    }

    /// Whether any quota covers `namespace`.
    pub fn is_covered(&self, namespace: &str) -> bool {
        let usage = self.namespaces.get(namespace);
        usage.is_some_and(|usage| !usage.coverage.quotas.is_empty())
    }

    /// Whether a quota covers `namespace` that is no default quota.
    pub fn has_own_quota(&self, namespace: &str, store: &Store) -> bool {
        let coverage = self.coverage(namespace, store);
        coverage.quotas.iter().any(|id| self.tree.is_shared(id))
    }

    /// Whether the namespace `other` draws on one of the quotas in `coverage`. A default quota is each namespace's own.
    pub(crate) fn shares_a_quota(&self, coverage: &Coverage, other: &str, store: &Store) -> bool {
        let is_shared = |id: &Arc<QuotaId>| coverage.has(id) && self.tree.is_shared(id);
        self.coverage(other, store).quotas.iter().any(is_shared)
    }

    /// The namespaces that `quota` covers. This scans.
    pub(crate) fn namespaces_under<'a>(&'a self, quota: &'a QuotaId) -> impl Iterator<Item = &'a str> {
        let covered = self.namespaces.iter().filter(|(_, usage)| usage.coverage.has(quota));
        covered.map(|(namespace, _)| &**namespace)
    }

    /// The usage of a quota with this spec. `None` if it would cover no namespace. This scans.
    pub fn would_use(&self, spec: &QuotaSpec, store: &Store) -> Option<Amount> {
        let mut covered = self.may_be_in(&spec.scope);
        covered.retain(|namespace| with_labels(namespace, store, |labels| spec.scope.covers(namespace, labels)));
        covered.extend(self.under_children_of(&spec.id));
        covered.sort();
        covered.dedup();
        let used = covered.iter().map(|namespace| self.of_namespace(namespace, Sum::Used));
        (!covered.is_empty()).then(|| used.sum())
    }

    /// A namespace that is in `scope` and under a child of `parent` other than `quota`, with that child. This scans.
    pub fn shared_with_sibling(
        &self,
        quota: &QuotaId,
        parent: &QuotaId,
        scope: &Scope,
        store: &Store,
    ) -> Option<(String, &QuotaId)> {
        let mut candidates = self.may_be_in(scope);
        candidates.extend(scope.names.iter().map(|name| name.as_str().into()));
        candidates.sort();
        for namespace in candidates {
            if !with_labels(&namespace, store, |labels| scope.covers(&namespace, labels)) {
                continue;
            }
            let coverage = self.coverage(&namespace, store);
            let mut spec = coverage
                .quotas
                .iter()
                .filter_map(|key| Some(&self.tree.quota(key)?.spec));
            if let Some(sibling) = spec.find(|spec| spec.parent.as_ref() == Some(parent) && spec.id != *quota) {
                return Some((namespace.into(), &sibling.id));
            }
        }
        None
    }

    pub(crate) fn coverage(&self, namespace: &str, store: &Store) -> Cow<'_, Coverage> {
        match self.namespaces.get(namespace) {
            Some(usage) => Cow::Borrowed(&usage.coverage),
            None => Cow::Owned(
                self.tree
                    .coverage(namespace, self.tree.scopes.covering(namespace, store)),
            ),
        }
    }

    pub(super) fn namespace_mut(&mut self, store: &Store, namespace: &str) -> &mut NamespaceUsage {
        let tree = &self.tree;
        let unused = || NamespaceUsage {
            coverage: tree.coverage(namespace, tree.scopes.covering(namespace, store)),
            labels: LabelFilter::of_namespace(namespace, store),
            ..NamespaceUsage::default()
        };
        self.namespaces.entry(namespace.into()).or_insert_with(unused)
    }

    pub(super) fn cover_namespace(&mut self, store: &Store, namespace: &str) {
        let usage = self.namespaces.entry(namespace.into()).or_default();
        usage.labels = LabelFilter::of_namespace(namespace, store);
        self.take_out(namespace);
        self.put_in(namespace, self.tree.scopes.covering(namespace, store));
        self.forget_if_gone(store, namespace);
    }

    pub(super) fn cover_by_quota(&mut self, store: &Store, key: &QuotaId) {
        let old = self.tree.quota(key).map(|quota| &quota.spec);
        let new = QuotaSpec::stored(key, store, &self.counted.gpu_settings);
        // Most changes are to a quota's status.
        if old == new.as_ref() {
            return;
        }
        self.revision += 1;
        self.deadlines
            .extend(new.as_ref().and_then(|spec| spec.next_deadline(self.now)));
        match (old, new) {
            (Some(old), Some(new)) if old.has_place_of(&new) => self.tree.amend(new, self.now),
            (_, new) => self.move_quota(store, Arc::new(key.clone()), new),
        }
    }

    fn move_quota(&mut self, store: &Store, key: Arc<QuotaId>, new: Option<QuotaSpec>) {
        let old_scope = self.tree.quota(&key).map(|quota| &quota.spec.scope);
        let new_scope = new.as_ref().map(|spec| spec.scope.clone()).unwrap_or_default();
        let mut affected = self.may_be_in(&new_scope);
        affected.extend(old_scope.into_iter().flat_map(|scope| self.may_be_in(scope)));
        affected.extend(self.under_children_of(&key));
        affected.sort();
        affected.dedup();

        let mut scopes = Vec::new();
        for namespace in &affected {
            scopes.push(self.take_out(namespace));
        }
        self.tree.set(&key, new, self.now);
        for (namespace, mut direct) in affected.iter().zip(scopes) {
            direct.retain(|other| *other != key);
            if with_labels(namespace, store, |labels| new_scope.covers(namespace, labels)) {
                direct.push(key.clone());
            }
            self.put_in(namespace, direct);
        }
    }

    /// The known namespaces in `scope`, and maybe some more.
    fn may_be_in(&self, scope: &Scope) -> Vec<Box<str>> {
        if scope.is_explicit() {
            let known = scope
                .names
                .iter()
                .filter(|name| self.namespaces.contains_key(name.as_str()));
            return known.map(|name| name.as_str().into()).collect();
        }
        let required = scope.selector.as_ref().map(LabelFilter::required_by);
        let may_be_selected = |usage: &NamespaceUsage| required.is_some_and(|labels| usage.labels.may_contain(labels));
        let found = self
            .namespaces
            .iter()
            .filter(|(name, usage)| scope.has_name(name) || may_be_selected(usage));
        found.map(|(name, _)| name.clone()).collect()
    }

    fn under_children_of(&self, quota: &QuotaId) -> Vec<Box<str>> {
        let children: Vec<_> = self.tree.children(quota).collect();
        if children.is_empty() {
            return Vec::new();
        }
        let is_under_one = |coverage: &Coverage| coverage.quotas.iter().any(|key| children.binary_search(&key).is_ok());
        let found = self
            .namespaces
            .iter()
            .filter(|(_, usage)| is_under_one(&usage.coverage));
        found.map(|(name, _)| name.clone()).collect()
    }

    /// Takes a namespace's sums out of its quotas. Returns those whose own scope had it.
    fn take_out(&mut self, namespace: &str) -> Vec<Arc<QuotaId>> {
        let Some(usage) = self.namespaces.get_mut(namespace) else {
            return Vec::new();
        };
        let coverage = std::mem::take(&mut usage.coverage);
        for sum in Sum::ALL {
            self.tree.replace(&coverage, sum, &usage.sums[sum], &Amount::default());
        }
        coverage.direct
    }

    fn put_in(&mut self, namespace: &str, direct: Vec<Arc<QuotaId>>) {
        let Some(usage) = self.namespaces.get_mut(namespace) else {
            return;
        };
        self.revision += 1;
        usage.coverage = self.tree.coverage(namespace, direct);
        for sum in Sum::ALL {
            self.tree
                .replace(&usage.coverage, sum, &Amount::default(), &usage.sums[sum]);
        }
    }
}
