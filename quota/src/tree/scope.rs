//! Which quotas name or select a namespace.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use admitd_core::k8s::object::Labels;
use admitd_core::k8s::quota_id::QuotaId;
use admitd_core::k8s::selector::Selector;
use admitd_core::store::{Namespace, Source, Store};

/// The namespaces that one quota covers by itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scope {
    pub names: Vec<String>,
    pub prefixes: Vec<String>,
    pub selector: Option<Selector>,
}

impl Scope {
    pub fn covers(&self, namespace: &str, labels: &Labels) -> bool {
        self.has_name(namespace) || self.selector.as_ref().is_some_and(|selector| selector.matches(labels))
    }

    pub fn has_name(&self, namespace: &str) -> bool {
        self.names.iter().any(|name| name == namespace)
            || self.prefixes.iter().any(|prefix| namespace.starts_with(prefix))
    }

    /// Whether the scope has only namespaces that it names in full.
    pub fn is_explicit(&self) -> bool {
        self.prefixes.is_empty() && self.selector.is_none()
    }
}

/// A Bloom filter of labels. It rules out most namespaces for a selector without looking them up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct LabelFilter(u64);

impl LabelFilter {
    pub fn of_namespace(namespace: &str, store: &Store) -> Self {
        with_labels(namespace, store, Self::of)
    }

    /// The labels that every namespace it selects has.
    pub fn required_by(selector: &Selector) -> Self {
        Self::of(&selector.match_labels)
    }

    pub fn may_contain(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    fn of(labels: &Labels) -> Self {
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        let mut bits = 0;
        for label in labels {
            let hash = hasher.hash_one(label);
            bits |= 1 << (hash % 64);
            bits |= 1 << (hash / 64 % 64);
        }
        Self(bits)
    }
}

/// The scope of every quota.
#[derive(Debug, Default)]
pub struct Scopes {
    /// The quotas with an explicit scope, by namespace.
    explicit: HashMap<String, BTreeSet<Arc<QuotaId>>>,
    others: BTreeMap<Arc<QuotaId>, Scope>,
}

impl Scopes {
    pub fn add(&mut self, quota: &Arc<QuotaId>, scope: &Scope) {
        if !scope.is_explicit() {
            self.others.insert(quota.clone(), scope.clone());
            return;
        }
        for name in &scope.names {
            self.explicit.entry(name.clone()).or_default().insert(quota.clone());
        }
    }

    pub fn remove(&mut self, quota: &QuotaId, scope: &Scope) {
        self.others.remove(quota);
        for name in &scope.names {
            if let Some(quotas) = self.explicit.get_mut(name) {
                quotas.remove(quota);
                if quotas.is_empty() {
                    self.explicit.remove(name);
                }
            }
        }
    }

    /// Whether any quota's scope depends on a namespace's labels.
    pub fn read_labels(&self) -> bool {
        let mut selectors = self.others.values().filter_map(|scope| scope.selector.as_ref());
        selectors.any(|selector| !selector.is_empty())
    }

    /// The quotas whose scopes have `namespace`. This tries every selector.
    pub fn covering(&self, namespace: &str, store: &Store) -> Vec<Arc<QuotaId>> {
        let mut quotas: Vec<_> = self.explicit.get(namespace).into_iter().flatten().cloned().collect();
        with_labels(namespace, store, |labels| {
            let covering = self.others.iter().filter(|(_, scope)| scope.covers(namespace, labels));
            quotas.extend(covering.map(|(quota, _)| quota.clone()));
        });
        quotas
    }
}

pub(crate) fn with_labels<T>(namespace: &str, store: &Store, read: impl FnOnce(&Labels) -> T) -> T {
    match stored_namespace(namespace, store) {
        Some(stored) => read(&stored.labels),
        None => read(&Namespace::unlisted(namespace).labels),
    }
}

pub(crate) fn stored_namespace<'a>(name: &str, store: &'a Store) -> Option<&'a Namespace> {
    store.table(&Source::of::<Namespace>())?.row("", name)?.data()
}
