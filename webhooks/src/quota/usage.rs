//! Running totals of charges, kept in step with the store one change at a time.

use std::collections::{BTreeMap, HashMap};
use std::sync::OnceLock;

use super::charge::{Charge, Total};
use super::gpu_quota::Quota;
use super::kind::{Assessor, WorkloadKind};
use super::scopes::{LabelFilter, Scope, Scopes, stored_namespace};
use super::settings::ChargeSettings;
use crate::k8s::resource::Key;
use crate::view::contents::Tariff;
use crate::view::{Namespace, Reader, Source, Store, Table, Undecided};

/// GPU usage by workload, by namespace and by quota.
#[derive(Debug)]
pub struct Usage {
    settings: ChargeSettings,
    /// The settings as release 0.1 describes them, once someone asks.
    pub(crate) tariff: OnceLock<Tariff>,
    scopes: Scopes,
    /// Every namespace that is in the view or uses something.
    namespaces: HashMap<Box<str>, NamespaceUsage>,
    quotas: HashMap<Key, Total>,
}

#[derive(Debug, Default)]
struct NamespaceUsage {
    /// Its labels when `quotas` was last worked out in whole.
    labels: LabelFilter,
    /// By the name of the kind, then of the workload. Only workloads that use something.
    charges: BTreeMap<&'static str, BTreeMap<Box<str>, Charge>>,
    total: Total,
    /// The quotas whose totals include this one, in order.
    quotas: Vec<Key>,
}

impl Usage {
    /// Adds up all that `store` holds.
    pub(crate) fn new(store: &Store, settings: ChargeSettings) -> Self {
        let kinds = settings.kinds.clone();
        let mut usage = Self {
            settings,
            tariff: OnceLock::new(),
            scopes: Scopes::default(),
            namespaces: HashMap::new(),
            quotas: HashMap::new(),
        };
        for source in [Source::of::<Quota>(), Source::of::<Namespace>()] {
            for (key, _) in store.table(&source).into_iter().flat_map(Table::rows) {
                usage.follow(store, &source, &key);
            }
        }
        for kind in kinds {
            usage.recharge_all(store, kind);
        }
        usage
    }

    /// How it charges.
    #[doc(hidden)]
    pub fn settings(&self) -> &ChargeSettings {
        &self.settings
    }

    /// Like [`Quota::covering`], but without trying each selector.
    pub(crate) fn covering<'a>(&self, namespace: &str, read: Reader<'a>) -> Result<Vec<(Key, &'a Quota)>, Undecided> {
        read.table(Source::of::<Quota>())?;
        if self.scopes.read_labels() {
            // If the view lacks the Namespace, this makes it catch up.
            read.get::<Namespace>("", namespace)?;
        }
        let quotas = match self.namespaces.get(namespace) {
            Some(usage) => usage.quotas.clone(),
            None => self.scopes.covering(namespace, read.store()),
        };
        let with_spec = |key| Quota::stored(&key, read).map(|quota| (key, quota));
        Ok(quotas.into_iter().filter_map(with_spec).collect())
    }

    /// What the namespaces of a quota use together.
    pub fn of_quota(&self, quota: &Key) -> Total {
        self.quotas.get(quota).copied().unwrap_or_default()
    }

    /// What one workload uses. `kind` is the name of its kind.
    pub(crate) fn charge(&self, kind: &str, namespace: &str, name: &str) -> Charge {
        let charge = self
            .namespaces
            .get(namespace)
            .and_then(|usage| usage.charges.get(kind)?.get(name));
        charge.copied().unwrap_or_default()
    }

    /// Every workload that uses some of a quota, with the name of its kind. This scans, so it is for reports.
    #[doc(hidden)]
    pub fn workloads_under(&self, quota: &Key) -> Vec<(&'static str, Key, Charge)> {
        let mut found = Vec::new();
        for (namespace, usage) in self.namespaces.iter().filter(|(_, usage)| usage.quotas.contains(quota)) {
            for (kind, charges) in &usage.charges {
                found.extend(
                    charges
                        .iter()
                        .map(|(name, charge)| (*kind, Key::new(namespace, name), *charge)),
                );
            }
        }
        found
    }

    /// Catches up with a change to the object `key` of `source`.
    pub fn follow(&mut self, store: &Store, source: &Source, key: &Key) {
        if *source == Source::of::<Namespace>() {
            return self.cover_namespace(store, &key.name);
        }
        if *source == Source::of::<Quota>() {
            return self.cover_by_quota(store, key);
        }
        for kind in self.settings.kinds.clone() {
            self.follow_for_kind(store, kind, source, key);
        }
    }

    fn follow_for_kind(&mut self, store: &Store, kind: &'static WorkloadKind, source: &Source, key: &Key) {
        let is_shared = || {
            let shared_namespace = (kind.shared_namespace)(&self.settings.rates, Reader::as_is(store));
            key.namespace.is_empty() || shared_namespace.as_ref() == Some(&key.namespace)
        };
        if *source == kind.source {
            self.recharge(store, kind, key);
        } else if let Some(reference) = kind.references.iter().find(|reference| reference.source == *source) {
            let namespace = (!is_shared()).then_some(key.namespace.as_str());
            for dependent in kind.dependents(store, reference, &key.name, namespace) {
                self.recharge(store, kind, &dependent);
            }
        } else if kind.operator_settings.contains(source) && source.may_name(&key.name) && is_shared() {
            self.recharge_all(store, kind);
        }
    }

    fn recharge_all(&mut self, store: &Store, kind: &'static WorkloadKind) {
        let Some(table) = store.table(&kind.source) else { return };
        for (key, _) in table.rows() {
            self.recharge(store, kind, &key);
        }
    }

    fn recharge(&mut self, store: &Store, kind: &'static WorkloadKind, key: &Key) {
        let namespace = key.namespace.as_str();
        let name = key.name.as_str();
        let before = self.charge(&kind.name, namespace, name);
        let after = self.stored_charge(store, kind, key).unwrap_or_default();
        if after == before {
            return;
        }
        let unused = || NamespaceUsage {
            quotas: self.scopes.covering(namespace, store),
            labels: LabelFilter::of_namespace(namespace, store),
            ..NamespaceUsage::default()
        };
        let usage = self.namespaces.entry(namespace.into()).or_insert_with(unused);
        for quota in &usage.quotas {
            let total = self.quotas.entry(quota.clone()).or_default();
            *total += after;
            *total -= before;
        }
        usage.total += after;
        usage.total -= before;
        let charges = usage.charges.entry(&kind.name).or_default();
        if after == Charge::default() {
            charges.remove(name);
        } else {
            charges.insert(name.into(), after);
        }
        self.forget_if_gone(store, namespace);
    }

    fn stored_charge(&self, store: &Store, kind: &WorkloadKind, key: &Key) -> Option<Charge> {
        let row = store.table(&kind.source)?.row(&key.namespace, &key.name)?;
        let assessor = Assessor {
            namespace: &key.namespace,
            rates: &self.settings.rates,
            read: Reader::as_is(store),
        };
        let assessment = kind.workload(row.untyped()?)?.assess(assessor).ok()?;
        Some(assessment.demand.charge)
    }

    fn cover_namespace(&mut self, store: &Store, namespace: &str) {
        let usage = self.namespaces.entry(namespace.into()).or_default();
        usage.labels = LabelFilter::of_namespace(namespace, store);
        for quota in std::mem::replace(&mut usage.quotas, self.scopes.covering(namespace, store)) {
            self.quotas.entry(quota).and_modify(|total| *total -= usage.total);
        }
        for quota in &usage.quotas {
            *self.quotas.entry(quota.clone()).or_default() += usage.total;
        }
        self.forget_if_gone(store, namespace);
    }

    fn forget_if_gone(&mut self, store: &Store, namespace: &str) {
        let is_unused = self
            .namespaces
            .get(namespace)
            .is_some_and(|usage| usage.total == Total::default());
        if is_unused && stored_namespace(namespace, store).is_none() {
            self.namespaces.remove(namespace);
        }
    }

    fn cover_by_quota(&mut self, store: &Store, quota: &Key) {
        let (old, new) = self.scopes.update(quota, store);
        // Most changes are to a quota's status.
        if old == new {
            return;
        }
        let mut total = Total::default();
        let mut cover = |namespace: &str, usage: &mut NamespaceUsage| {
            let is_covered = new.covers(namespace, store);
            usage.set_covered(quota, is_covered);
            if is_covered {
                total += usage.total;
            }
        };
        if old.selector.is_some() || new.selector.is_some() {
            let required = [&old, &new].map(|scope| scope.selector.as_ref().map(LabelFilter::required_by));
            let named = [old.namespace.as_deref(), new.namespace.as_deref()];
            for (namespace, usage) in &mut self.namespaces {
                let may_be_selected = required
                    .iter()
                    .flatten()
                    .any(|labels| usage.labels.may_contain(*labels));
                if may_be_selected || named.contains(&Some(namespace.as_ref())) {
                    cover(namespace, usage);
                }
            }
        } else {
            for namespace in old.namespace.iter().chain(&new.namespace) {
                if let Some(usage) = self.namespaces.get_mut(namespace.as_str()) {
                    cover(namespace, usage);
                }
            }
        }
        if new == Scope::default() {
            self.quotas.remove(quota);
        } else {
            self.quotas.insert(quota.clone(), total);
        }
    }
}

impl NamespaceUsage {
    fn set_covered(&mut self, quota: &Key, is_covered: bool) {
        match self.quotas.binary_search(quota) {
            Err(index) if is_covered => self.quotas.insert(index, quota.clone()),
            Ok(index) if !is_covered => {
                self.quotas.remove(index);
            }
            _ => {}
        }
    }
}
