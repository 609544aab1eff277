//! Which quotas cover a namespace, worked out when a quota or a Namespace changes.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use super::gpu_quota::Quota;
use crate::k8s::object::Labels;
use crate::k8s::resource::Key;
use crate::k8s::selector::Selector;
use crate::view::{Namespace, Reader, Source, Store};

/// What one quota covers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Scope {
    pub namespace: Option<String>,
    pub selector: Option<Selector>,
}

impl Scope {
    pub fn covers(&self, namespace: &str, store: &Store) -> bool {
        let selects = |selector: &Selector| with_labels(namespace, store, |labels| selector.matches(labels));
        self.namespace.as_deref() == Some(namespace) || self.selector.as_ref().is_some_and(selects)
    }
}

/// A Bloom filter of labels. It rules out most namespaces for a selector without looking them up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct LabelFilter(u64);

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

/// The scope of every quota, as usage last saw it.
#[derive(Debug, Default)]
pub(super) struct Scopes {
    named: HashMap<Key, String>,
    selectors: BTreeMap<Key, Selector>,
}

impl Scopes {
    /// Takes the scope of `quota` from the store. Returns the old one and the new one.
    pub fn update(&mut self, quota: &Key, store: &Store) -> (Scope, Scope) {
        let old = Scope {
            namespace: self.named.remove(quota),
            selector: self.selectors.remove(quota),
        };
        let Some(Quota { spec, .. }) = Quota::stored(quota, Reader::as_is(store)) else {
            return (old, Scope::default());
        };
        let new = Scope {
            namespace: spec.namespace().map(String::from),
            selector: spec.selector.clone(),
        };
        if let Some(namespace) = &new.namespace {
            self.named.insert(quota.clone(), namespace.clone());
        }
        if let Some(selector) = &new.selector {
            self.selectors.insert(quota.clone(), selector.clone());
        }
        (old, new)
    }

    /// Whether any quota's scope depends on a namespace's labels.
    pub fn read_labels(&self) -> bool {
        self.selectors.values().any(|selector| !selector.is_empty())
    }

    /// The quotas that cover `namespace`, in order. This tries every selector.
    pub fn covering(&self, namespace: &str, store: &Store) -> Vec<Key> {
        let table = store.table(&Source::of::<Quota>());
        let mut quotas = table.map(|table| table.indexed(namespace, None)).unwrap_or_default();
        // In the middle of a list, the table is ahead of us.
        quotas.retain(|quota| self.named.get(quota).is_some_and(|named| named == namespace));
        with_labels(namespace, store, |labels| {
            let selecting = self.selectors.iter().filter(|(_, selector)| selector.matches(labels));
            quotas.extend(selecting.map(|(quota, _)| quota.clone()));
        });
        quotas.sort();
        quotas.dedup();
        quotas
    }
}

fn with_labels<T>(namespace: &str, store: &Store, read: impl FnOnce(&Labels) -> T) -> T {
    match stored_namespace(namespace, store) {
        Some(stored) => read(&stored.labels),
        None => read(&Namespace::unlisted(namespace).labels),
    }
}

pub(super) fn stored_namespace<'a>(name: &str, store: &'a Store) -> Option<&'a Namespace> {
    store.table(&Source::of::<Namespace>())?.row("", name)?.data()
}
