//! Running totals of charges, kept in step with the store one change at a time.

mod holdings;
mod sums;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::OnceLock;

use jiff::Timestamp;

#[doc(hidden)]
pub use self::holdings::Holder;
use self::sums::Sums;
use super::charge::{Charge, Total};
use super::gpu_quota::Quota;
use super::kind::{Assessor, WorkloadKind};
use super::owner::ObjectId;
use super::running::Running;
use super::scopes::{LabelFilter, Scope, Scopes, stored_namespace};
use super::settings::ChargeSettings;
use crate::k8s::resource::Key;
use crate::view::contents::Tariff;
use crate::view::{Namespace, Reader, Source, Store, Table, Undecided};

/// GPU usage by workload, by namespace and by quota.
#[derive(Debug)]
pub struct Usage {
    settings: ChargeSettings,
    sources: Vec<Source>,
    /// The settings as release 0.1 describes them, once someone asks.
    pub(crate) tariff: OnceLock<Tariff>,
    scopes: Scopes,
    /// Every namespace that is in the view or uses something.
    namespaces: HashMap<Box<str>, NamespaceUsage>,
    quotas: HashMap<Key, Sums>,
    now: Timestamp,
    /// The Pods that are being deleted, by the end of their grace period.
    ending: BTreeSet<(Timestamp, Key)>,
}

#[derive(Debug, Default)]
struct NamespaceUsage {
    /// Its labels when `quotas` was last worked out in whole.
    labels: LabelFilter,
    /// By the name of the kind, then of the workload. Only workloads that use something.
    charges: BTreeMap<&'static str, BTreeMap<Box<str>, Charge>>,
    sums: Sums,
    /// Only where Pods count.
    running: Option<Box<Running>>,
    /// The quotas whose totals include this one, in order.
    quotas: Vec<Key>,
}

impl Usage {
    /// Adds up all that `store` holds.
    pub(crate) fn new(store: &Store, settings: ChargeSettings) -> Self {
        let kinds = settings.kinds.clone();
        let mut usage = Self {
            sources: settings.sources(),
            settings,
            tariff: OnceLock::new(),
            scopes: Scopes::default(),
            namespaces: HashMap::new(),
            quotas: HashMap::new(),
            now: Timestamp::UNIX_EPOCH,
            ending: BTreeSet::new(),
        };
        for source in [Source::of::<Quota>(), Source::of::<Namespace>()] {
            for (key, _) in store.table(&source).into_iter().flat_map(Table::rows) {
                usage.follow(store, &source, &key);
            }
        }
        for kind in kinds {
            usage.refresh_all(store, kind);
        }
        usage
    }

    /// How it charges.
    #[doc(hidden)]
    pub fn settings(&self) -> &ChargeSettings {
        &self.settings
    }

    /// Everything that it depends on.
    pub(crate) fn sources(&self) -> &[Source] {
        &self.sources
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
        self.quotas.get(quota).copied().unwrap_or_default().used
    }

    /// What their live Pods and their claims hold.
    pub(super) fn running_under(&self, quota: &Key) -> Total {
        self.quotas.get(quota).copied().unwrap_or_default().running
    }

    /// What one namespace uses.
    pub(super) fn of_namespace(&self, namespace: &str) -> Total {
        self.namespaces
            .get(namespace)
            .map(|usage| usage.sums.used)
            .unwrap_or_default()
    }

    /// What one workload uses. `kind` is the name of its kind.
    pub(crate) fn charge(&self, kind: &str, namespace: &str, name: &str) -> Charge {
        let charge = self
            .namespaces
            .get(namespace)
            .and_then(|usage| usage.charges.get(kind)?.get(name));
        charge.copied().unwrap_or_default()
    }

    /// Whether any quota covers `namespace`.
    #[doc(hidden)]
    pub fn is_covered(&self, namespace: &str) -> bool {
        self.namespaces
            .get(namespace)
            .is_some_and(|usage| !usage.quotas.is_empty())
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
            self.refresh(store, kind, key);
        } else if let Some(reference) = kind.reference_to(source) {
            let namespace = (!is_shared()).then_some(key.namespace.as_str());
            for dependent in kind.dependents(store, reference, &key.name, namespace) {
                self.refresh(store, kind, &dependent);
            }
        } else if kind.operator_settings.contains(source) && source.may_name(&key.name) && is_shared() {
            self.refresh_all(store, kind);
        }
    }

    fn refresh_all(&mut self, store: &Store, kind: &'static WorkloadKind) {
        let Some(table) = store.table(&kind.source) else { return };
        for (key, _) in table.rows() {
            self.refresh(store, kind, &key);
        }
    }

    fn refresh(&mut self, store: &Store, kind: &'static WorkloadKind, key: &Key) {
        if self.settings.rates.counts_pods {
            self.refresh_with_holdings(store, kind, key);
        } else {
            self.recharge(store, kind, key);
        }
        self.forget_if_gone(store, &key.namespace);
    }

    /// Charges a root the larger of what it declares and what its Pods hold.
    fn recharge(&mut self, store: &Store, kind: &'static WorkloadKind, key: &Key) {
        let namespace = key.namespace.as_str();
        let name = key.name.as_str();
        let declared = self.stored_charge(store, kind, key).unwrap_or_default();
        let before = self.charge(kind.name, namespace, name);
        let after = declared.at_least(self.held_by(namespace, kind.name, name));
        if after == before {
            return;
        }
        self.replace_in_sums(store, namespace, Sums::used(before), Sums::used(after));
        let usage = self.namespace_mut(store, namespace);
        if let Some(running) = &mut usage.running {
            running.rank(&ObjectId::new(kind.name, name), before, after);
        }
        let charges = usage.charges.entry(kind.name).or_default();
        if after == Charge::default() {
            charges.remove(name);
        } else {
            charges.insert(name.into(), after);
        }
    }

    fn namespace_mut(&mut self, store: &Store, namespace: &str) -> &mut NamespaceUsage {
        let unused = || NamespaceUsage {
            quotas: self.scopes.covering(namespace, store),
            labels: LabelFilter::of_namespace(namespace, store),
            ..NamespaceUsage::default()
        };
        self.namespaces.entry(namespace.into()).or_insert_with(unused)
    }

    fn replace_in_sums(&mut self, store: &Store, namespace: &str, before: Sums, after: Sums) {
        let usage = self.namespace_mut(store, namespace);
        usage.sums += after;
        usage.sums -= before;
        for quota in &self.namespaces[namespace].quotas {
            let sums = self.quotas.entry(quota.clone()).or_default();
            *sums += after;
            *sums -= before;
        }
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
            self.quotas.entry(quota).and_modify(|sums| *sums -= usage.sums);
        }
        for quota in &usage.quotas {
            *self.quotas.entry(quota.clone()).or_default() += usage.sums;
        }
        self.forget_if_gone(store, namespace);
    }

    fn forget_if_gone(&mut self, store: &Store, namespace: &str) {
        let is_unused = self
            .namespaces
            .get(namespace)
            .is_some_and(|usage| usage.sums == Sums::default() && usage.running.is_none());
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
        let mut total = Sums::default();
        let mut cover = |namespace: &str, usage: &mut NamespaceUsage| {
            let is_covered = new.covers(namespace, store);
            usage.set_covered(quota, is_covered);
            if is_covered {
                total += usage.sums;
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
