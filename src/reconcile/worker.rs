//! Running one reconciler: its watches, its queue and its passes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use admitd_webhooks::store::Health;
use anyhow::{Result, bail, ensure};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};
use tracing::{info, warn};

use super::context::Memo;
use super::item::Made;
use super::tracker::Tracker;
use super::writer::{History, Writer};
use super::{Context, Declaration, Item, Plan, Reconciler, Stop, Unit};
use crate::cluster::{ApiError, Cluster, Feeder};
use crate::metrics::Metrics;

/// Units at a time, so that a slow one does not hold up the others.
const CONCURRENCY: usize = 8;
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_secs(300);
/// A watch that has heard nothing for this long may be missing objects.
const STALE: Duration = Duration::from_secs(30);

/// What reconcilers and their fetches work with.
#[derive(Clone)]
pub struct Environment {
    pub cluster: Cluster,
    pub namespace: String,
    pub metrics: Arc<Metrics>,
}

struct Worker {
    id: &'static str,
    reconciler: Arc<dyn Reconciler>,
    environment: Environment,
    declaration: Arc<Declaration>,
    tracker: Arc<Mutex<Tracker>>,
    feeders: Vec<Feeder>,
}

/// Runs until it is dropped, which also ends its watches.
pub async fn run(id: &'static str, reconciler: Arc<dyn Reconciler>, environment: Environment) -> Result<()> {
    info!(reconciler = id, "starting");
    let declaration = Arc::new(reconciler.declare());
    let (tracker, news) = (Arc::new(Mutex::new(Tracker::new(&declaration))), Arc::new(Notify::new()));
    let collections = declaration.inputs.iter().map(|input| input.collection(&environment.namespace));
    let collections = collections.chain(declaration.outputs.iter().map(|output| output.collection(id)));
    let start = |(table, (watch, collection)): (usize, (&super::Input, _))| {
        let (declaration, tracker, news) = (declaration.clone(), tracker.clone(), news.clone());
        Feeder::start(
            environment.cluster.clone(),
            watch.source,
            collection,
            environment.metrics.clone(),
            move |update| {
                if let Some(watch) = declaration.watches().nth(table) {
                    tracker.lock().apply(table, watch, update);
                    news.notify_one();
                }
            },
        )
    };
    let feeders = declaration.watches().zip(collections).enumerate().map(start).collect();
    Worker { id, reconciler, environment, declaration, tracker, feeders }.work(&news).await
}

impl Worker {
    async fn work(&self, news: &Notify) -> Result<()> {
        let (mut passes, mut busy, mut failing) = (FuturesUnordered::new(), HashSet::new(), HashMap::new());
        let mut histories: HashMap<Unit, History> = HashMap::new();
        let (metrics, label) = (&self.environment.metrics, [("reconciler", self.id)]);
        loop {
            ensure!(!self.feeders.iter().any(Feeder::has_died), "a watch of the reconciler {} died", self.id);

            let mut wake = Instant::now() + Duration::from_secs(5);
            while busy.len() < CONCURRENCY && !self.tracker.lock().health().any(|health| *health == Health::Pending) {
                let taken = self.tracker.lock().take(&busy);
                let Ok(unit) = taken.map_err(|next| wake = next.unwrap_or(wake).min(wake)) else { break };
                busy.insert(unit.clone());
                let mut history = histories.remove(&unit).unwrap_or_default();
                passes.push(async move {
                    let pass = std::panic::AssertUnwindSafe(self.pass(&unit, &mut history)).catch_unwind().await;
                    (
                        unit,
                        history,
                        pass.unwrap_or_else(|_| Err(anyhow::anyhow!("the reconciler panicked; report this"))),
                    )
                });
            }
            metrics.reconcile_active.get_or_create(&label).set(busy.len() as i64);
            metrics.reconcile_failing.get_or_create(&label).set(failing.len() as i64);
            metrics.reconcile_synced.get_or_create(&label).set(self.is_sound().into());
            tokio::select! {
                Some((unit, history, outcome)) = passes.next() => {
                    busy.remove(&unit);
                    let again = self.conclude(&unit, outcome, &mut failing);
                    let mut tracker = self.tracker.lock();
                    again.into_iter().for_each(|pause| tracker.schedule(unit.clone(), pause));
                    if !tracker.retire(&unit) {
                        histories.insert(unit, history);
                    }
                }
                () = news.notified() => {}
                () = sleep_until(wake) => {}
            }
        }
    }

    /// Counts and logs a pass, and returns when to run the unit again.
    fn conclude(
        &self,
        unit: &Unit,
        outcome: Result<Option<Duration>>,
        failing: &mut HashMap<Unit, u32>,
    ) -> Option<Duration> {
        let result = match &outcome {
            Ok(_) => "ok",
            Err(error) if error.downcast_ref().is_some_and(ApiError::is_conflict) => "conflict",
            Err(_) => "error",
        };
        self.environment.metrics.reconcile_passes.get_or_create(&[("reconciler", self.id), ("result", result)]).inc();
        let failures = failing.remove(unit).unwrap_or(0);
        outcome.unwrap_or_else(|error| {
            if result == "error" {
                warn!(reconciler = self.id, unit = unit.to_string(), error = format!("{error:#}"), "a pass failed");
            }
            failing.insert(unit.clone(), failures + 1);
            Some(FIRST_RETRY.saturating_mul(2u32.saturating_pow(failures)).min(LAST_RETRY))
        })
    }

    /// Whether what the watches lack really does not exist.
    fn is_sound(&self) -> bool {
        self.tracker.lock().health().all(|health| matches!(health, Health::Synced | Health::Absent))
            && self.feeders.iter().all(|feeder| feeder.staleness() < STALE)
    }

    async fn pass(&self, unit: &Unit, history: &mut History) -> Result<Option<Duration>> {
        let mut memo = Memo::new();
        let (plan, is_complete) = loop {
            match self.plan(unit, &memo) {
                Ok(planned) => break planned,
                Err(Stop::Fetch(name, step)) => drop(memo.insert(name, step.await?)),
                Err(Stop::Failed(error)) => return Err(error),
            }
        };
        drop(memo);
        let mut writer = Writer::new(self.id, &self.environment, history, plan.warnings);
        let (inputs, outputs) = (self.declaration.inputs.len(), &self.declaration.outputs);
        let mut wanted = HashSet::new();
        for object in plan.objects {
            let Some(index) = outputs.iter().position(|output| *output.resource() == object.resource) else {
                bail!("{} are planned but not declared", object.resource);
            };
            wanted.insert((inputs + index, object.key.clone()));
            let seen = {
                let tracker = self.tracker.lock();
                let table = &tracker.store.tables()[inputs + index];
                // Without its CRD, only this kind is skipped.
                (*table.health() != Health::Absent)
                    .then(|| table.row(&object.key.namespace, &object.key.name).map(|row| row.version))
            };
            if let Some(version) = seen {
                writer.apply(object, &outputs[index], version).await;
            }
        }

        let unwanted: Vec<_> = {
            let tracker = self.tracker.lock();
            let slots = tracker.made_by(unit).filter(|slot| !plan.is_partial && !wanted.contains(*slot));
            let made = |(table, key): &(usize, admitd_webhooks::resource::Key)| {
                let item: &Item<Made> = tracker.store.tables()[*table].row(&key.namespace, &key.name)?.data()?;
                let output = &outputs[table - inputs];
                (output.is_pruned && item.is_live()).then(|| (output, item.meta.clone()))
            };
            slots.filter_map(made).collect()
        };
        let may_delete = is_complete && self.is_sound();
        for (output, meta) in unwanted.iter().filter(|_| may_delete) {
            writer.delete(output, meta).await;
        }
        for edit in plan.edits {
            writer.edit(edit).await;
        }
        let recheck = writer.finish().await?;
        ensure!(may_delete || unwanted.is_empty(), "nothing is deleted while an input cannot be read");
        Ok(plan.again_after.into_iter().chain(recheck).min())
    }

    /// Runs the reconciler once. Also returns whether it saw all that it asked for.
    fn plan(&self, unit: &Unit, memo: &Memo) -> Result<(Plan, bool), Stop> {
        let mut tracker = self.tracker.lock();
        let cx = Context {
            now: Timestamp::now(),
            is_raised: tracker.is_raised(unit),
            environment: &self.environment,
            store: &tracker.store,
            memo,
            reads: Default::default(),
            saw_gap: Default::default(),
        };
        let mut plan = Plan::default();
        let outcome = self.reconciler.plan(unit, &cx, &mut plan);
        let (reads, is_complete) = (cx.reads.into_inner(), !cx.saw_gap.get());
        // Under the same lock, so that no change can fall between reading and noting it.
        tracker.note_reads(unit, reads.into_iter().collect());
        outcome.map(|()| (plan, is_complete))
    }
}
