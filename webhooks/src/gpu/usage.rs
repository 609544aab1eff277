//! Running totals of charges, kept in step with the store one change at a time.

use std::collections::{BTreeMap, HashMap};

use super::llmkube::Service;
use super::{Charge, Isvc, Kind, LlmService, Quota, Tariff, Total, Workload};
use crate::core::Namespace;
use crate::resource::Key;
use crate::store::{Reader, Source, Store};

/// GPU usage by workload, by namespace and by quota.
#[derive(Debug)]
pub struct Usage {
    tariff: Tariff,
    /// Only namespaces that use something.
    accounts: HashMap<Box<str>, Account>,
    quotas: HashMap<Key, Total>,
}

#[derive(Debug, Default)]
struct Account {
    /// By kind, then by name. Only workloads that use something.
    charges: [BTreeMap<Box<str>, Charge>; Kind::ALL.len()],
    total: Total,
    /// The quotas whose totals include this one.
    quotas: Vec<Key>,
}

impl Usage {
    /// Adds up all that `store` holds.
    pub fn of(store: &Store, tariff: Tariff) -> Self {
        let kinds = tariff.workloads.clone();
        let mut usage = Self { tariff, accounts: HashMap::new(), quotas: HashMap::new() };
        for kind in kinds {
            for (key, _) in store.table(&kind.source()).into_iter().flat_map(|table| table.rows()) {
                usage.recharge(store, kind, &key);
            }
        }
        usage
    }

    /// How it charges.
    pub fn tariff(&self) -> &Tariff {
        &self.tariff
    }

    /// What the namespaces of a quota use together.
    pub fn of_quota(&self, quota: &Key) -> Total {
        self.quotas.get(quota).copied().unwrap_or_default()
    }

    /// What one workload uses.
    pub fn of_workload(&self, kind: Kind, namespace: &str, name: &str) -> Charge {
        let charge = self.accounts.get(namespace).and_then(|account| account.charges[kind as usize].get(name));
        charge.copied().unwrap_or_default()
    }

    /// Every workload that uses some of a quota. This scans, so it is for reports.
    pub fn consumers(&self, quota: &Key) -> Vec<(Kind, Key, Charge)> {
        let mut found = Vec::new();
        for (namespace, account) in self.accounts.iter().filter(|(_, account)| account.quotas.contains(quota)) {
            for (kind, charges) in Kind::ALL.into_iter().zip(&account.charges) {
                found.extend(charges.iter().map(|(name, charge)| (kind, Key::new(namespace, name), *charge)));
            }
        }
        found
    }

    /// Catches up with a change to the object `key` of `source`.
    pub fn follow(&mut self, store: &Store, source: &Source, key: &Key) {
        if *source == Source::of::<Namespace>() {
            self.cover_namespace(store, &key.name);
        } else if *source == Source::of::<Quota>() {
            self.cover_by_quota(store, key);
        } else if let Some(&kind) = self.tariff.workloads.iter().find(|kind| kind.source() == *source) {
            self.recharge(store, kind, key);
        } else if let Some(&kind) = self.tariff.workloads.iter().find(|kind| kind.references().contains(source)) {
            let shared = key.namespace.is_empty() || key.namespace == self.tariff.kserve_namespace;
            for dependent in dependents(store, kind, &key.name, (!shared).then_some(&key.namespace)) {
                self.recharge(store, kind, &dependent);
            }
        }
    }

    fn recharge(&mut self, store: &Store, kind: Kind, key: &Key) {
        let charge = match kind {
            Kind::LlmKube => self.stored_charge::<Service>(store, key),
            Kind::Isvc => self.stored_charge::<Isvc>(store, key),
            Kind::Llm => self.stored_charge::<LlmService>(store, key),
        };
        let (namespace, name) = (key.namespace.as_str(), key.name.as_str());
        let before = self.of_workload(kind, namespace, name);
        if charge == before {
            return;
        }
        let account = (self.accounts.entry(namespace.into()))
            .or_insert_with(|| Account { quotas: covering(store, namespace), ..Account::default() });
        for quota in &account.quotas {
            let total = self.quotas.entry(quota.clone()).or_default();
            *total += charge;
            *total -= before;
        }
        account.total += charge;
        account.total -= before;
        if charge == Charge::default() {
            account.charges[kind as usize].remove(name);
        } else {
            account.charges[kind as usize].insert(name.into(), charge);
        }
        if account.total == Total::default() {
            self.accounts.remove(namespace);
        }
    }

    fn stored_charge<W: Workload>(&self, store: &Store, key: &Key) -> Charge {
        let read = Reader::as_is(store);
        let workload = read.get::<W>(&key.namespace, &key.name).ok().flatten();
        let demand = workload.and_then(|workload| workload.demand(&key.namespace, &self.tariff, read).ok());
        demand.map(|demand| demand.charge).unwrap_or_default()
    }

    fn cover_namespace(&mut self, store: &Store, namespace: &str) {
        let Some(account) = self.accounts.get_mut(namespace) else { return };
        for quota in std::mem::replace(&mut account.quotas, covering(store, namespace)) {
            self.quotas.entry(quota).and_modify(|total| *total -= account.total);
        }
        for quota in &account.quotas {
            *self.quotas.entry(quota.clone()).or_default() += account.total;
        }
    }

    fn cover_by_quota(&mut self, store: &Store, key: &Key) {
        let read = Reader::as_is(store);
        let quota = read.get::<Quota>(&key.namespace, &key.name).ok().flatten();
        self.quotas.remove(key);
        for (namespace, account) in &mut self.accounts {
            account.quotas.retain(|covering| covering != key);
            if quota.is_some_and(|quota| quota.covers(namespace, read) == Ok(true)) {
                account.quotas.push(key.clone());
                *self.quotas.entry(key.clone()).or_default() += account.total;
            }
        }
    }
}

fn covering(store: &Store, namespace: &str) -> Vec<Key> {
    Quota::covering(namespace, Reader::as_is(store)).into_iter().flatten().map(|(key, _)| key).collect()
}

/// The workloads of `kind` whose charge may depend on the Model, runtime or config `name`.
pub fn dependents(store: &Store, kind: Kind, name: &str, namespace: Option<&str>) -> Vec<Key> {
    let Some(table) = store.table(&kind.source()) else { return Vec::new() };
    let mut keys = table.indexed(name, namespace);
    if kind == Kind::Isvc {
        keys.extend(table.indexed("", namespace));
        keys.sort();
        keys.dedup();
    }
    keys
}
