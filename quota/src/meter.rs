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
//!
//! Every replica observes the Pods, and remembers those that went lately. Only the leader has Accounts.

mod account;
mod budgets;
mod devices;
mod interval;
mod pods;
mod progress;
mod sharing;
mod tags;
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
pub use self::devices::{billed_devices, has_gpus};
use self::pods::Pods;
use self::progress::Progress;
use crate::api::budget::{Decimal, Prices};
use crate::api::gpu_usage::{GpuUsage, NO_NAMESPACE, Tags};
use crate::api::month::{Month, Second};
use crate::usage::UsageView;
use crate::workload::kinds::pod::LivePod;
use crate::workload::owner_reference::POD_KIND;
use crate::workload::registry::CountedKinds;

/// The longest break in the watch of Pods that is no gap. A reload of the config may make one.
const SHORT_BREAK: Second = 10;

/// The prices and labels under which GPU time is recorded.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Billing {
    pub prices: Prices,
    /// The part of the price that preemptible Pods pay.
    pub preemptible_factor: Decimal,
    pub currency: Arc<str>,
    /// The name of the cluster, if the config gives one.
    pub cluster: Option<String>,
    /// The keys of the namespace labels that are recorded.
    pub labels: Vec<String>,
    /// The time for which a deleted Pod is remembered. It must be longer than the leader takes to store one.
    pub remember_seconds: Second,
}

impl Billing {
    /// The price of an hour, if the full one is `price`.
    pub fn discounted(&self, price: Decimal, is_preemptible: bool) -> Decimal {
        if is_preemptible {
            price.times(self.preemptible_factor)
        } else {
            price
        }
    }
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
    can_be_preempted: bool,
    accounts: BTreeMap<Month, Account>,
}

/// The use of this month and the one before. Older records are closed.
#[derive(Default)]
pub struct Meter {
    source: Option<Source>,
    has_all_pods: bool,
    /// The last time at which the Pods were all known.
    had_all_pods_at: Option<Second>,
    /// The time since which this replica has seen all Pods that ended.
    watched_since: Second,
    /// The last time at which a Pod went that this replica no longer remembers.
    forgotten_through: Option<Second>,
    cluster_uid: String,
    progress: Progress,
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
        if self
            .had_all_pods_at
            .is_none_or(|last| now.as_second() > last + SHORT_BREAK)
        {
            self.watched_since = now.as_second();
        }
        self.has_all_pods = true;
        self.mark_all_dirty();
    }

    /// Makes every namespace due to be advanced, since Pods run on without any event.
    pub fn mark_all_dirty(&mut self) {
        self.dirty.extend(self.namespaces.keys().cloned());
    }

    /// Looks up the Pods of one namespace that is due, as a replica does that does not lead.
    /// False if none is due, or if not all is known that this needs.
    pub fn remember_next(&mut self, view: UsageView, billing: &Billing, now: Timestamp) -> bool {
        let Some(namespace) = self.look_up_next(view, billing, now) else {
            return false;
        };
        self.forget(&namespace, now.as_second() - billing.remember_seconds);
        true
    }

    /// Counts the Pods of one namespace that is due, up to `now`. If none is, it notes how far it has come.
    /// False if none is, or if not all is known that counting needs.
    pub fn advance_next(&mut self, view: UsageView, billing: &Billing, now: Timestamp) -> bool {
        let Some(namespace) = self.look_up_next(view, billing, now) else {
            if self.can_count(view) {
                self.note_progress(now.as_second());
            }
            return false;
        };
        let counted_through = self.progress.counted_through().unwrap_or(self.watched_since);
        let own = self.namespaces.entry(namespace.clone()).or_default();
        let runs = own.pods.runs(own.can_be_preempted);
        let open_months = Self::open_months(now);
        // A Pod that vanished in one month may have run into the next.
        let mut gaps = Vec::new();
        for month in open_months {
            let account = own.accounts.entry(month).or_insert_with(|| Account::new(month));
            if month == Month::at(now)
                && account
                    .totals
                    .fill_in(&tags::for_past(&own.tags, account.through, view))
            {
                account.pending = account.pending.max(Some(Pending::Time));
            }
            gaps.extend(account.advance(&namespace, &runs, &own.tags, billing, now.as_second()));
            for gap in &gaps {
                account.note(*gap);
            }
            let has_ended_pods = account.pending == Some(Pending::Ending);
            account.unstored_since = has_ended_pods.then(|| account.unstored_since.unwrap_or(counted_through));
        }
        own.accounts
            .retain(|month, account| *month >= open_months[0] || account.pending.is_some());
        // A write that loses its compare-and-swap needs the Pods that it had.
        let unstored = own.accounts.values().filter_map(|account| account.unstored_since);
        let needed_since = unstored.fold(now.as_second() - billing.remember_seconds, Second::min);
        self.forget(&namespace, needed_since);
        true
    }

    fn can_count(&self, view: UsageView) -> bool {
        view.is_reliable() && self.has_all_pods && self.source == source_of_pods(view.usage.counted())
    }

    /// Returns the namespace whose Pods it has looked up.
    fn look_up_next(&mut self, view: UsageView, billing: &Billing, now: Timestamp) -> Option<String> {
        if !self.can_count(view) {
            return None;
        }
        self.had_all_pods_at = Some(now.as_second());
        if self.cluster_uid.is_empty() {
            self.cluster_uid = uid_of_cluster(view.store).unwrap_or_default().into();
        }
        let namespace = self.dirty.pop_first()?;
        let own = self.namespaces.entry(namespace.clone()).or_default();
        if let Some(tags) = tags::of(&namespace, view, billing) {
            own.tags = tags;
            own.can_be_preempted = tags::can_be_preempted(&namespace, view);
        }
        let pod_charges = view.usage.pod_charges(&namespace, Reader::as_is(view.store));
        own.pods
            .look_up(pod_charges, view.usage.activity().get(&*namespace), now.as_second());
        Some(namespace)
    }

    /// Drops the Pods of `namespace` that went before `time`, and the namespace if nothing is left of it.
    fn forget(&mut self, namespace: &str, time: Second) {
        let Some(own) = self.namespaces.get_mut(namespace) else {
            return;
        };
        self.forgotten_through = self.forgotten_through.max(own.pods.forget_deleted_before(time));
        if own.pods.is_empty() && own.accounts.values().all(Account::is_blank) {
            self.namespaces.remove(namespace);
        }
    }

    fn note_progress(&mut self, now: Second) {
        let accounts = self.namespaces.values().flat_map(|own| own.accounts.values());
        let stored_through = accounts.filter_map(|account| account.unstored_since).min();
        self.progress
            .advance(self.watched_since, stored_through.unwrap_or(now), now);
    }

    /// Starts to count as the leader, from the records that are [adopted](Self::adopt) next, or stops to.
    /// The Pods stay, since they are what a takeover would lose.
    pub fn drop_records(&mut self) {
        self.namespaces.values_mut().for_each(|own| own.accounts.clear());
        self.progress = Progress::default();
        self.watched_since = self.watched_since.max(self.forgotten_through.unwrap_or(Second::MIN));
        self.mark_all_dirty();
    }

    /// Makes the meter's own record due, if it has one, as the leader does before it resigns.
    pub fn mark_progress_due(&mut self) {
        self.progress.is_due |= !self.progress.accounts.is_empty();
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
        let (month, namespace) = (record.month, record.namespace.clone());
        let mut account = Account::of(record, version);
        if namespace == NO_NAMESPACE {
            return self.progress.adopt(month, account);
        }
        let own = self.namespaces.entry(namespace.clone()).or_default();
        account.unstored_since = own.accounts.get(&month).and_then(|old| old.unstored_since);
        own.accounts.insert(month, account);
        self.dirty.insert(namespace);
    }

    fn account_mut(&mut self, (month, namespace): &RecordKey) -> Option<&mut Account> {
        match namespace.as_str() {
            NO_NAMESPACE => self.progress.accounts.get_mut(month),
            _ => self.namespaces.get_mut(namespace)?.accounts.get_mut(month),
        }
    }

    /// Notes that a record has been deleted, so that it is written anew.
    pub fn recreate(&mut self, key: &RecordKey) {
        if let Some(account) = self.account_mut(key) {
            account.version = None;
        }
    }

    /// The records that should be written.
    pub fn pending(&self) -> impl Iterator<Item = (RecordKey, Pending)> {
        let of_namespaces = self.namespaces.iter().map(|(name, own)| (name.as_str(), &own.accounts));
        let all = of_namespaces.chain([(NO_NAMESPACE, &self.progress.accounts)]);
        all.flat_map(|(namespace, accounts)| {
            let pending = move |(month, account): (&Month, &Account)| {
                account.pending.map(|pending| ((*month, namespace.into()), pending))
            };
            accounts.iter().filter_map(pending)
        })
    }

    /// The GPUUsage to write. Advance nothing until its outcome has been told.
    pub fn manifest(&mut self, key: &RecordKey, billing: &Billing) -> Option<Value> {
        let cluster_uid = self.cluster_uid.clone();
        let account = self.account_mut(key)?;
        let record = account.record(&key.1, billing, &cluster_uid);
        Some(record.manifest(account.version.as_deref()))
    }

    /// Notes that a record is stored. Returns the GPU-seconds that the write added, with their tags and model.
    pub fn written(&mut self, key: &RecordKey, version: String) -> Vec<(Arc<Tags>, Arc<str>, u64)> {
        let added = self.account_mut(key).map(|account| account.written(version));
        let (_, namespace) = key;
        self.progress.is_due |= namespace != NO_NAMESPACE;
        added.unwrap_or_default()
    }
}

/// The uid of the namespace `kube-system`, which stays the same for as long as the cluster exists.
fn uid_of_cluster(store: &Store) -> Option<&str> {
    Some(&store.table(&Source::of::<Namespace>())?.row("", "kube-system")?.uid)
}
