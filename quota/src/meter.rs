//! GPU-hours, as a pure function of Pod events and a clock.
//!
//! ```text
//! Pod events ───────────observe──▶ Pods ──advance──▶ an Account for each namespace and month
//!                                                       │ manifest        ▲ adopt
//!                                                       ▼                 │
//!                                              a GPUUsage, written by compare-and-swap
//! ```
//!
//! A record holds its totals together with how far each Pod is counted in them. So whichever write wins,
//! the next meter goes on from it without counting anything twice.

mod account;
mod budgets;
mod interval;
mod pods;
mod totals;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use admitd_core::k8s::resource::Key;
use admitd_core::store::{Namespace, Reader, Row, Source, Store, Update};
use jiff::Timestamp;
use serde_json::Value;

use self::account::Account;
pub use self::account::Pending;
pub use self::budgets::{BudgetUpdate, ConsumptionByQuota};
use self::pods::Pods;
use crate::api::budget::Prices;
use crate::api::gpu_usage::{GpuUsage, Tags};
use crate::api::month::Month;
use crate::usage::{Usage, UsageView};
use crate::workload::kinds::pod::LivePod;
use crate::workload::owner_reference::POD_KIND;
use crate::workload::registry::CountedKinds;

/// Tenants may be able to create any number of GPUQuotas. ClusterGPUQuotas come first, and are all kept.
const MAX_QUOTAS: usize = 32;

/// The prices and labels under which GPU time is recorded.
#[derive(Clone, Debug, Default)]
pub struct Billing {
    pub prices: Prices,
    pub currency: String,
    /// The keys of the namespace labels that are recorded.
    pub labels: Vec<String>,
}

/// The table whose events the meter reads. `None` unless Pods count.
pub fn source_of_pods(counted: &CountedKinds) -> Option<Source> {
    Some(counted.kind(POD_KIND)?.source)
}

/// The meter's copy of a Pod's row, which it needs after the view has dropped it. `None` unless the Pod is bound.
pub fn copy_of_pod(row: &Row) -> Option<Row> {
    row.typed::<LivePod>()?.binding.as_ref()?;
    row.copied::<LivePod>()
}

/// The month and the namespace of a record.
pub type RecordKey = (Month, String);

#[derive(Default)]
struct MeteredNamespace {
    pods: Pods,
    /// The quotas and labels as they last were while the namespace was in the view.
    tags: Tags,
    accounts: BTreeMap<Month, Account>,
}

/// The use of this month and the one before. Older records are closed.
#[derive(Default)]
pub struct Meter {
    source: Option<Source>,
    has_all_pods: bool,
    namespaces: BTreeMap<String, MeteredNamespace>,
    /// The namespaces that have had an event since they were last advanced.
    dirty: BTreeSet<String>,
}

impl Meter {
    /// Waits for a list of the Pods of `source`, and counts only beside a view that has the same.
    pub fn follow(&mut self, source: Source) {
        self.source = Some(source);
        self.has_all_pods = false;
    }

    /// Takes a [copy](copy_of_pod) of an event of the Pods.
    pub fn observe(&mut self, update: Update, now: Timestamp) {
        match update {
            Update::Put(Key { namespace, name }, row) => {
                let own = self.namespaces.entry(namespace.clone()).or_default();
                own.pods.put(name, row, now.as_second());
                self.dirty.insert(namespace);
            }
            Update::Delete(key, _) => self.observe_deletion(key, now),
            Update::List(rows, _) => self.observe_list(rows, now),
            Update::Absent | Update::Failed(_) => self.has_all_pods = false,
            Update::Bookmark(_) => {}
        }
    }

    fn observe_deletion(&mut self, Key { namespace, name }: Key, now: Timestamp) {
        if let Some(own) = self.namespaces.get_mut(&namespace)
            && own.pods.has(&name)
        {
            own.pods.delete(&name, now.as_second());
            self.dirty.insert(namespace);
        }
    }

    fn observe_list(&mut self, rows: Vec<(Key, Row)>, now: Timestamp) {
        let mut by_namespace: HashMap<String, Vec<(String, Row)>> = HashMap::new();
        for (Key { namespace, name }, row) in rows {
            self.namespaces.entry(namespace.clone()).or_default();
            by_namespace.entry(namespace).or_default().push((name, row));
        }
        for (namespace, own) in &mut self.namespaces {
            let listed = by_namespace.remove(namespace).unwrap_or_default();
            own.pods.replace(listed, now.as_second());
        }
        self.has_all_pods = true;
        self.mark_all_dirty();
    }

    /// Makes every namespace due to be advanced, since Pods run on without any event.
    pub fn mark_all_dirty(&mut self) {
        self.dirty.extend(self.namespaces.keys().cloned());
    }

    /// Counts the Pods of one namespace that is due, up to `now`.
    /// False if none is, or if not all is known that counting needs.
    pub fn advance_next(&mut self, view: UsageView, billing: &Billing, now: Timestamp) -> bool {
        let UsageView { usage, store } = view;
        if !view.is_reliable() || !self.has_all_pods || self.source != source_of_pods(usage.counted()) {
            return false;
        }
        let Some(namespace) = self.dirty.pop_first() else {
            return false;
        };
        let Some(own) = self.namespaces.get_mut(&namespace) else {
            return true;
        };
        if let Some(tags) = tags_of(&namespace, usage, store, billing) {
            own.tags = tags;
        }
        let pod_charges = usage.pod_charges(&namespace, Reader::as_is(store));
        let runs = own.pods.runs(pod_charges, now.as_second());
        let open_months = Self::open_months(now);
        // A Pod that vanished in one month may have run into the next.
        let mut gaps = Vec::new();
        for month in open_months {
            let account = own.accounts.entry(month).or_insert_with(|| Account::new(month));
            gaps.extend(account.advance(&namespace, &runs, &own.tags, billing, now.as_second()));
            for gap in &gaps {
                account.note(*gap);
            }
        }
        own.accounts
            .retain(|month, account| *month >= open_months[0] || account.pending.is_some());
        own.forget_what_is_stored();
        if own.pods.is_empty() && own.accounts.values().all(Account::is_blank) {
            self.namespaces.remove(&namespace);
        }
        true
    }

    /// Whether all Pods are known, and every namespace that was due has been advanced.
    pub fn is_up_to_date(&self) -> bool {
        self.has_all_pods && self.dirty.is_empty()
    }

    /// The months whose records may still change, in order.
    pub fn open_months(now: Timestamp) -> [Month; 2] {
        [Month::at(now).plus(-1), Month::at(now)]
    }

    /// Goes on from a stored record, and drops what it had counted beyond the one before.
    pub fn adopt(&mut self, record: GpuUsage, version: String) {
        self.dirty.insert(record.namespace.clone());
        let own = self.namespaces.entry(record.namespace.clone()).or_default();
        own.accounts.insert(record.month, Account::of(record, version));
    }

    /// Notes that a record has been deleted, so that it is written anew.
    pub fn recreate(&mut self, (month, namespace): &RecordKey) {
        if let Some(account) = self
            .namespaces
            .get_mut(namespace)
            .and_then(|own| own.accounts.get_mut(month))
        {
            account.version = None;
        }
    }

    /// The records that should be written.
    pub fn pending(&self) -> impl Iterator<Item = (RecordKey, Pending)> {
        self.namespaces.iter().flat_map(|(namespace, own)| {
            let pending = |(month, account): (&Month, &Account)| {
                account.pending.map(|pending| ((*month, namespace.clone()), pending))
            };
            own.accounts.iter().filter_map(pending)
        })
    }

    /// The GPUUsage to write. Advance nothing until its outcome has been told.
    pub fn manifest(&self, (month, namespace): &RecordKey, billing: &Billing) -> Option<Value> {
        let account = self.namespaces.get(namespace)?.accounts.get(month)?;
        let record = account.record(namespace, &billing.currency);
        Some(record.manifest(account.version.as_deref()))
    }

    /// Notes that a record is stored. Returns the GPU-seconds that the write added, with their tags and model.
    pub fn written(&mut self, (month, namespace): &RecordKey, version: String) -> Vec<(Arc<Tags>, Arc<str>, u64)> {
        let Some(own) = self.namespaces.get_mut(namespace) else {
            return Vec::new();
        };
        let added = own.accounts.get_mut(month).map(|account| account.written(version));
        // Another of its records may have been adopted, and still needs the Pods.
        if !self.dirty.contains(namespace) {
            own.forget_what_is_stored();
        }
        added.unwrap_or_default()
    }
}

impl MeteredNamespace {
    fn forget_what_is_stored(&mut self) {
        if self.accounts.values().all(|account| account.pending.is_none()) {
            self.pods.forget_deleted();
        }
    }
}

fn tags_of(namespace: &str, usage: &Usage, store: &Store, billing: &Billing) -> Option<Tags> {
    let Namespace { labels, .. } = Reader::as_is(store).get("", namespace).ok()??;
    let coverage = usage.coverage(namespace, store);
    let numbered = coverage.quotas.iter().enumerate();
    let kept = numbered.filter(|(index, quota)| *index < MAX_QUOTAS || quota.namespace() != namespace);
    let label = |key: &String| Some((key.clone(), labels.get(key)?.clone()));
    Some(Tags {
        quotas: kept.map(|(_, quota)| quota.to_string()).collect(),
        labels: billing.labels.iter().filter_map(label).collect(),
    })
}
