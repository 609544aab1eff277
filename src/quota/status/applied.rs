//! The AppliedGPUQuotas of each namespace.
//!
//! One workload changes the totals in every namespace under its quotas. So there are three lanes, each with
//! a few writes in a period: namespaces whose workloads changed, those whose own limits did, and all others.

mod stored;

use std::collections::BTreeMap;
use std::sync::Arc;

use admitd_core::k8s::resource::Key;
use admitd_core::store::{Feed, Health, Namespace, Source, Store, Table};
use admitd_quota::api::applied_gpu_quota::{APPLIED_QUOTAS, AppliedStatus};
use admitd_quota::usage::UsageView;
use admitd_webhooks::view::View;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::json;

use self::stored::Digests;
use super::{Publisher, pause};
use crate::kube::permission::Permission;
use crate::kube::{ApiResult, Collection, Reflector, found};
use crate::quota::meter::MonthToDate;
use crate::quota::queue::PacedQueue;

/// The most writes for each lane in each period.
const WRITES: usize = 5;
/// The number of namespaces that are compared with the view in each period.
const COMPARISONS: usize = 250;

pub(super) fn permissions() -> Vec<Permission> {
    let mut permissions = Permission::to_read(&Source::of::<Digests>());
    permissions.push(Permission::new(&APPLIED_QUOTAS, &["create", "update", "delete"]));
    permissions
}

/// A write to one AppliedGPUQuota.
struct Write {
    key: Key,
    /// `None` deletes it.
    status: Option<AppliedStatus>,
    /// The version that it replaces.
    base: Option<u64>,
    only_in_totals: bool,
}

/// The usage that AppliedGPUQuotas are made from, and the stored ones that they are compared with.
#[derive(Clone, Copy)]
struct Known<'a> {
    view: &'a View,
    month_to_date: &'a MonthToDate,
    stored: &'a Table,
}

#[derive(Default)]
struct Queues {
    revision: Option<u64>,
    /// The revisions of all that is known, when the last sweep began.
    swept_at: Option<[u64; 3]>,
    namespaces: PacedQueue<String, Lane>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Lane {
    /// The namespace is yet to be compared with the view, which puts it into another lane.
    ToCompare,
    ChangedWorkloads,
    ChangedLimits,
    ChangedTotals,
}

pub(super) async fn keep(publisher: Publisher<'_>, month_to_date: &Mutex<MonthToDate>) {
    let source = Source::of::<Digests>();
    let store = Arc::new(Mutex::new(Store::default()));
    store.lock().declare(&[source], |_| Feed::Watch);
    let sink = {
        let store = store.clone();
        move |update| drop(store.lock().apply(&source, update, Timestamp::now()))
    };
    let cluster = publisher.cluster.clone();
    let _reflector = Reflector::start(
        cluster,
        source,
        Collection::feeding(&source),
        publisher.metrics.clone(),
        sink,
    );

    let mut queues = Queues::default();
    loop {
        let writes = {
            let store = store.lock();
            let stored = store.table(&source).filter(|table| *table.health() == Health::Synced);
            stored.map(|stored| {
                queues.next_writes(Known {
                    view: &publisher.live.read().view,
                    month_to_date: &month_to_date.lock(),
                    stored,
                })
            })
        };
        let mut has_failed = false;
        for write in writes.into_iter().flatten() {
            has_failed |= write.send(publisher).await.is_err();
        }
        if has_failed {
            queues.swept_at = None;
        }
        pause(has_failed).await;
    }
}

impl Queues {
    fn next_writes(&mut self, known: Known) -> Vec<Write> {
        let Some(UsageView { usage, .. }) = known.view.reliable_usage() else {
            return Vec::new();
        };
        // What changed before this replica led is left to the sweep.
        let earlier = self.revision.replace(usage.revision());
        if let Some(earlier) = earlier.filter(|earlier| *earlier != usage.revision()) {
            for namespace in usage.namespaces_changed_since(earlier) {
                self.namespaces.push(Lane::ChangedWorkloads, namespace.into());
            }
        }
        let now = Some([usage.revision(), known.month_to_date.revision(), known.stored.newest()]);
        if self.namespaces.is_empty(Lane::ToCompare) && std::mem::replace(&mut self.swept_at, now) != now {
            let namespaces = known.view.store().table(&Source::of::<Namespace>());
            for (name, _) in namespaces.into_iter().flat_map(|table| table.rows_in("")) {
                self.namespaces.push(Lane::ToCompare, name.into());
            }
        }
        self.compare_some(known);

        let mut writes = BTreeMap::new();
        for lane in [Lane::ChangedWorkloads, Lane::ChangedLimits, Lane::ChangedTotals] {
            self.take_batch(lane, &mut writes, known);
        }
        writes.into_values().collect()
    }

    fn compare_some(&mut self, known: Known) {
        for _ in 0..COMPARISONS {
            let Some(namespace) = self.namespaces.pop(Lane::ToCompare) else {
                return;
            };
            let writes = needed_in(&namespace, known);
            if writes.iter().any(|write| !write.only_in_totals) {
                self.namespaces.push(Lane::ChangedLimits, namespace);
            } else if !writes.is_empty() {
                self.namespaces.push(Lane::ChangedTotals, namespace);
            }
        }
    }

    /// Adds one lane's writes to `batch`. A namespace that needs more goes to the end of the lane.
    fn take_batch(&mut self, lane: Lane, batch: &mut BTreeMap<Key, Write>, known: Known) {
        let full = batch.len() + WRITES;
        for _ in 0..COMPARISONS {
            let Some(namespace) = self.namespaces.pop(lane) else {
                return;
            };
            for write in needed_in(&namespace, known) {
                if batch.len() == full {
                    return self.namespaces.push(lane, namespace);
                }
                batch.insert(write.key.clone(), write);
            }
            if batch.len() == full {
                return;
            }
        }
    }
}

/// The writes that `namespace` needs. Those that are only about totals come last.
fn needed_in(namespace: &str, known: Known) -> Vec<Write> {
    let stored = known.stored;
    // Nothing can be written into a namespace that is being deleted.
    let namespaces = known.view.store().table(&Source::of::<Namespace>());
    let is_open = namespaces
        .and_then(|table| table.row("", namespace))
        .is_some_and(|row| !row.terminating);
    let Some(view) = known.view.usage_view().filter(|_| is_open) else {
        return Vec::new();
    };
    let mut wanted = BTreeMap::new();
    for mut status in view.applied_in(namespace) {
        status.spent_here = known.month_to_date.of(namespace);
        wanted.entry(stored::name_for(&status.quota)).or_insert(status);
    }
    let mut writes = Vec::new();
    for (name, _) in stored
        .rows_in(namespace)
        .filter(|(name, _)| !wanted.contains_key(*name))
    {
        writes.push(Write {
            key: Key::new(namespace, name),
            status: None,
            base: None,
            only_in_totals: false,
        });
    }
    for (name, status) in wanted {
        let row = stored.row(namespace, &name);
        let old = row.and_then(|row| row.data::<Digests>());
        let new = Digests::of(&status);
        if old != Some(&new) {
            writes.push(Write {
                key: Key::new(namespace, &name),
                status: Some(status),
                base: row.map(|row| row.version),
                only_in_totals: old.is_some_and(|old| old.own == new.own),
            });
        }
    }
    writes.sort_by_key(|write| write.only_in_totals);
    writes
}

impl Write {
    async fn send(&self, publisher: Publisher<'_>) -> ApiResult<()> {
        let Key { namespace, name } = &self.key;
        let at = Collection::of(&APPLIED_QUOTAS).within(namespace);
        let (verb, outcome) = match &self.status {
            None => ("delete", publisher.cluster.delete(&at, name, None).await.map(drop)),
            Some(status) => {
                // Replaced whole, since an apply would keep fields that someone else has added.
                let object = json!({
                    "apiVersion": APPLIED_QUOTAS.api_version(),
                    "kind": APPLIED_QUOTAS.kind,
                    "metadata": {"name": name, "resourceVersion": self.base.map(|version| version.to_string())},
                    "status": status,
                });
                ("apply", found(publisher.cluster.swap(&at, &object).await).map(drop))
            }
        };
        publisher.record(verb, &APPLIED_QUOTAS, &self.key, &outcome);
        // The watch will bring the version that won.
        outcome.or_else(|error| if error.is_conflict() { Ok(()) } else { Err(error) })
    }
}
