//! The `gpu-usage` reconciler: the watches, the clock and the writes around the library's [`Meter`].
//!
//! It may be stopped at any point. A write whose outcome is unknown makes the next one lose its
//! compare-and-swap, and the meter then goes on from what is stored.

mod month_to_date;
mod observer;
pub mod records;
mod settings;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use admitd_core::store::{Projection, Source};
use admitd_quota::api::cluster_gpu_quota::ClusterGpuQuota;
use admitd_quota::api::gpu_quota::GpuQuota;
use admitd_quota::api::gpu_usage::{GPU_USAGES, GpuUsage};
use admitd_quota::api::month::Month;
use admitd_quota::meter::{Billing, BudgetUpdate, Meter, Pending, RecordKey};
use futures::future::join_all;
use jiff::Timestamp;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use serde_json::json;
use tokio::time::{Instant, sleep};
use tracing::warn;

pub use self::month_to_date::MonthToDate;
pub use self::observer::Observer;
use self::records::Outcome;
pub use self::settings::MeterSettings;
use super::queue::PacedQueue;
use crate::kube::permission::Permission;
use crate::kube::{ApiResult, Change, Cluster, Collection, found};
use crate::live::LiveView;
use crate::telemetry::metrics::Metrics;

pub const ID: &str = "gpu-usage";

const TICK: Duration = Duration::from_millis(500);
/// The most writes in each tick: for records, and again for budgets and for old records.
const WRITES: usize = 5;
const WRITES_AT_HANDOVER: usize = 100;
/// The period in which Pods without events are counted. A budget or a change of labels is this late at most.
const SWEEP_PERIOD: Duration = Duration::from_secs(15);
const RETENTION_PERIOD: Duration = Duration::from_secs(3600);
const LOAD_RETRY: Duration = Duration::from_secs(5);

/// Beside those to read the workloads.
pub fn permissions() -> Vec<Permission> {
    let mut permissions = vec![
        Permission::new(&GPU_USAGES, &["get", "list", "create", "update", "delete"]),
        Permission::new(&ClusterGpuQuota::RESOURCE, &["patch"]).on_subresource("status"),
    ];
    permissions.extend(Permission::to_read(&Source::of::<GpuQuota>()));
    permissions.extend(Permission::to_read(&Source::of::<ClusterGpuQuota>()));
    permissions
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Lane {
    /// A record with a Pod that has ended, or a budget that changes verdicts. Each waits in the other lane too.
    Urgent,
    All,
}

/// The running meter. It outlives a reload of the config, as it has the time that is not written yet.
pub struct Metering {
    cluster: Cluster,
    live: Arc<LiveView>,
    metrics: Arc<Metrics>,
    month_to_date: Arc<Mutex<MonthToDate>>,
    settings: MeterSettings,
    billing: Billing,
    observer: Arc<Mutex<Observer>>,
    is_loaded: bool,
    next_sweep: Instant,
    next_retention: Instant,
    records: PacedQueue<RecordKey, Lane>,
    /// The names of the quotas whose `status.spent` is to be written.
    budgets: PacedQueue<String, Lane>,
    /// The budget statuses that wait to be written, by the name of the quota.
    spent_updates: BTreeMap<String, BudgetUpdate>,
    /// The records whose last write failed.
    failing: BTreeSet<RecordKey>,
    /// The names of records that are to be dropped.
    expired: Vec<String>,
}

impl Metering {
    pub fn new(
        cluster: Cluster,
        live: Arc<LiveView>,
        metrics: Arc<Metrics>,
        month_to_date: Arc<Mutex<MonthToDate>>,
        observer: Arc<Mutex<Observer>>,
    ) -> Self {
        Self {
            cluster,
            live,
            metrics,
            month_to_date,
            settings: MeterSettings::default(),
            billing: Billing::default(),
            observer,
            is_loaded: false,
            next_sweep: Instant::now(),
            next_retention: Instant::now(),
            records: PacedQueue::default(),
            budgets: PacedQueue::default(),
            spent_updates: BTreeMap::new(),
            failing: BTreeSet::new(),
            expired: Vec::new(),
        }
    }

    /// Runs for ever. Only the leader does this.
    pub async fn run(&mut self, settings: MeterSettings) {
        // What has run so far is booked at the old prices.
        self.sweep();
        self.billing = settings.billing();
        self.settings = settings;
        self.expired.clear();
        self.next_retention = Instant::now();
        while !self.is_loaded {
            self.load().await;
        }
        loop {
            if Instant::now() >= self.next_sweep {
                self.sweep();
            } else {
                self.advance();
            }
            self.write_records(self.settings.flush_period(), WRITES).await;
            self.write_budgets().await;
            self.drop_expired().await;
            sleep(TICK).await;
        }
    }

    /// Stores what the next leader could not work out: the Pods that are gone.
    pub async fn hand_over(&mut self) {
        self.sweep();
        self.write_records(Duration::ZERO, WRITES_AT_HANDOVER).await;
        // The meter's own record can only vouch for writes that are done.
        self.meter().mark_progress_due();
        self.advance();
        self.write_records(Duration::ZERO, WRITES_AT_HANDOVER).await;
    }

    async fn load(&mut self) {
        let months = Meter::open_months(Timestamp::now());
        let mut stored = Vec::new();
        let loaded = records::load(&self.cluster, months, |record| stored.push(record)).await;
        self.is_loaded = self.note("list", "", loaded).is_some();
        if !self.is_loaded {
            return sleep(LOAD_RETRY).await;
        }
        self.observer.lock().is_counting = true;
        self.meter().drop_records();
        self.month_to_date.lock().turn_to(Some(months[1]));
        for (record, version) in stored {
            let namespace = record.namespace.clone();
            self.meter().adopt(record, version);
            self.publish(months[1], &namespace);
        }
    }

    fn meter(&self) -> MappedMutexGuard<'_, Meter> {
        MutexGuard::map(self.observer.lock(), |observer| &mut observer.meter)
    }

    /// Counts the namespaces that are due. Returns whether it could.
    fn advance(&mut self) -> bool {
        let is_synced = self.is_loaded
            && self
                .observer
                .lock()
                .catch_up(&self.live, &self.billing, Meter::advance_next);
        self.metrics
            .reconcile_synced
            .get_or_create(&[("reconciler", ID)])
            .set(is_synced.into());
        is_synced
    }

    /// Counts every namespace, and compares the sums with the budgets.
    fn sweep(&mut self) {
        self.meter().mark_all_dirty();
        if !self.advance() {
            return;
        }
        self.next_sweep = Instant::now() + self.settings.flush_period().min(SWEEP_PERIOD);
        let now = Timestamp::now();
        self.month_to_date.lock().turn_to(Some(Month::at(now)));
        let consumption_by_quota = self.meter().consumption_by_quota(now, &self.billing);
        let updates = self
            .live
            .read()
            .view
            .usage()
            .map(|usage| consumption_by_quota.updates(usage));
        let by_name = updates
            .into_iter()
            .flatten()
            .map(|update| (update.quota.clone(), update));
        self.spent_updates = by_name.collect();
    }

    async fn write_records(&mut self, period: Duration, most: usize) {
        let mut writes = BTreeMap::new();
        {
            let meter = &mut self.observer.lock().meter;
            let pending: BTreeMap<RecordKey, Pending> = meter.pending().collect();
            for (key, why) in &pending {
                self.records.push(Lane::All, key.clone());
                if *why == Pending::Ending {
                    self.records.push(Lane::Urgent, key.clone());
                }
            }
            for (lane, full) in [(Lane::Urgent, most.div_ceil(2)), (Lane::All, most)] {
                while writes.len() < full
                    && let Some(key) = self.records.pop_rested(lane, period)
                {
                    let manifest = pending.get(&key).and_then(|_| meter.manifest(&key, &self.billing));
                    writes.extend(manifest.map(|manifest| (key, manifest)));
                }
            }
        }
        let send = |(key, manifest)| records::write(&self.cluster, key, manifest);
        let outcomes = join_all(writes.iter().map(send)).await;
        for ((key, _), outcome) in writes.into_iter().zip(outcomes) {
            let (month, namespace) = &key;
            match outcome {
                Ok(_) => self.failing.remove(&key),
                Err(_) => self.failing.insert(key.clone()),
            };
            match self.note("apply", &GpuUsage::name_for(*month, namespace), outcome) {
                Some(Outcome::Lost(stored)) => self.meter().adopt(stored.0, stored.1),
                Some(Outcome::Deleted) => self.meter().recreate(&key),
                Some(Outcome::Written(version)) => {
                    let added = self.meter().written(&key, version);
                    for (tags, model, seconds) in added {
                        self.metrics.gpu_seconds.add(&tags.quotas, &model, seconds);
                    }
                    self.publish(*month, namespace);
                    self.records.note_write(key);
                }
                None => self.records.note_write(key),
            }
        }
        let failing = self.failing.len().try_into().unwrap_or(i64::MAX);
        self.metrics
            .reconcile_failing
            .get_or_create(&[("reconciler", ID)])
            .set(failing);
    }

    fn publish(&self, month: Month, namespace: &str) {
        let consumption = self.meter().consumption_of(namespace, month, &self.billing);
        self.month_to_date.lock().set(month, namespace, consumption);
    }

    async fn write_budgets(&mut self) {
        for (name, update) in &self.spent_updates {
            self.budgets.push(Lane::All, name.clone());
            if update.changes_verdicts {
                self.budgets.push(Lane::Urgent, name.clone());
            }
        }
        let mut due = Vec::new();
        for (lane, rest) in [
            (Lane::Urgent, Duration::ZERO),
            (Lane::All, self.settings.flush_period()),
        ] {
            while due.len() < WRITES
                && let Some(name) = self.budgets.pop_rested(lane, rest)
            {
                due.extend(self.spent_updates.remove_entry(&name));
            }
        }
        for (name, update) in due {
            let quotas = Collection::of(&ClusterGpuQuota::RESOURCE).metadata();
            let body = json!({"status": {"spent": update.spent}});
            let patched = self.cluster.patch(&quotas, &name, "status", Change::Merge, &body).await;
            self.note("patch", &name, found(patched));
            self.budgets.note_write(name);
        }
    }

    async fn drop_expired(&mut self) {
        let Some(months) = self.settings.retention_months else {
            return self.expired.clear();
        };
        if Instant::now() >= self.next_retention {
            self.next_retention = Instant::now() + RETENTION_PERIOD;
            let oldest = Month::at(Timestamp::now()).plus(1 - months);
            let listed = records::before(&self.cluster, oldest).await;
            self.expired = self.note("list", "", listed).unwrap_or_default();
        }
        for name in self.expired.split_off(self.expired.len().saturating_sub(WRITES)) {
            let deleted = self.cluster.delete(&Collection::of(&GPU_USAGES), &name, None).await;
            self.note("delete", &name, deleted);
        }
    }

    /// Counts a call, and logs its failure.
    fn note<T>(&self, verb: &'static str, name: &str, outcome: ApiResult<T>) -> Option<T> {
        let result = if outcome.is_ok() { "ok" } else { "error" };
        let passes = [("reconciler", ID), ("result", result)];
        self.metrics.reconcile_passes.get_or_create(&passes).inc();
        match &outcome {
            Err(error) => warn!(verb, name, error = error.message, "cannot keep GPU usage; retrying"),
            Ok(_) if verb == "list" => {}
            Ok(_) => {
                let writes = [("reconciler", ID), ("verb", verb)];
                self.metrics.reconcile_writes.get_or_create(&writes).inc();
            }
        }
        outcome.ok()
    }
}

impl Drop for Metering {
    fn drop(&mut self) {
        self.meter().drop_records();
        self.observer.lock().is_counting = false;
        self.month_to_date.lock().turn_to(None);
        self.metrics.reconcile_synced.remove(&[("reconciler", ID)]);
        self.metrics.reconcile_failing.remove(&[("reconciler", ID)]);
    }
}
