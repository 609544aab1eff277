//! Running one reconciler: its watches, its queue and its passes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use admitd_webhooks::view::Health;
use anyhow::{Result, ensure};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};
use tracing::{info, warn};

use super::pass::Memory;
use super::tracker::Tracker;
use super::{Declaration, Reconciler, Unit};
use crate::kube::{ApiError, Cluster, Reflector};
use crate::outside::HttpClient;
use crate::telemetry::metrics::Metrics;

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
    pub outside: HttpClient,
}

pub(super) struct Worker {
    pub id: &'static str,
    pub reconciler: Arc<dyn Reconciler>,
    pub environment: Environment,
    pub declaration: Arc<Declaration>,
    pub tracker: Arc<Mutex<Tracker>>,
    /// Says that a unit may have become due.
    pub news: Arc<Notify>,
    reflectors: Vec<Reflector>,
}

/// Runs until it is dropped, which also ends its watches.
pub async fn run(id: &'static str, reconciler: Arc<dyn Reconciler>, environment: Environment) -> Result<()> {
    info!(reconciler = id, "starting");
    let declaration = Arc::new(reconciler.declare());
    let (tracker, news) = (
        Arc::new(Mutex::new(Tracker::new(&declaration))),
        Arc::new(Notify::new()),
    );
    let collections = declaration
        .inputs
        .iter()
        .map(|input| input.collection(&environment.namespace));
    let collections = collections.chain(declaration.outputs.iter().map(|output| output.collection(id)));
    let start = |(table, (watch, collection)): (usize, (&super::Input, _))| {
        let (declaration, tracker, news) = (declaration.clone(), tracker.clone(), news.clone());
        Reflector::start(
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
    let reflectors = declaration.watches().zip(collections).enumerate().map(start).collect();
    Worker {
        id,
        reconciler,
        environment,
        declaration,
        tracker,
        news,
        reflectors,
    }
    .work()
    .await
}

impl Worker {
    async fn work(&self) -> Result<()> {
        let (mut passes, mut busy, mut failing) = (FuturesUnordered::new(), HashSet::new(), HashMap::new());
        let mut memories: HashMap<Unit, Memory> = HashMap::new();
        let (metrics, label) = (&self.environment.metrics, [("reconciler", self.id)]);
        loop {
            ensure!(
                !self.reflectors.iter().any(Reflector::has_died),
                "a watch of the reconciler {} died",
                self.id
            );

            let mut wake = Instant::now() + Duration::from_secs(5);
            while busy.len() < CONCURRENCY && !self.tracker.lock().health().any(|health| *health == Health::Pending) {
                let taken = self.tracker.lock().take(&busy);
                let Ok(unit) = taken.map_err(|next| wake = next.unwrap_or(wake).min(wake)) else {
                    break;
                };
                busy.insert(unit.clone());
                let mut memory = memories.remove(&unit).unwrap_or_default();
                passes.push(async move {
                    let pass = std::panic::AssertUnwindSafe(self.pass(&unit, &mut memory))
                        .catch_unwind()
                        .await;
                    (
                        unit,
                        memory,
                        pass.unwrap_or_else(|_| Err(anyhow::anyhow!("the reconciler panicked; report this"))),
                    )
                });
            }
            for (input, table) in self.declaration.inputs.iter().zip(self.tracker.lock().store.tables()) {
                input.gauge.map(|gauge| gauge(metrics).set(table.count() as i64));
            }
            metrics.reconcile_active.get_or_create(&label).set(busy.len() as i64);
            metrics
                .reconcile_failing
                .get_or_create(&label)
                .set(failing.len() as i64);
            metrics
                .reconcile_synced
                .get_or_create(&label)
                .set(self.is_sound().into());
            tokio::select! {
                Some((unit, memory, outcome)) = passes.next() => {
                    busy.remove(&unit);
                    let again = self.conclude(&unit, outcome, &mut failing);
                    let mut tracker = self.tracker.lock();
                    again.into_iter().for_each(|pause| tracker.schedule(unit.clone(), pause));
                    if !tracker.retire(&unit) {
                        memories.insert(unit, memory);
                    }
                }
                () = self.news.notified() => {}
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
        self.environment
            .metrics
            .reconcile_passes
            .get_or_create(&[("reconciler", self.id), ("result", result)])
            .inc();
        let failures = failing.remove(unit).unwrap_or(0);
        outcome.unwrap_or_else(|error| {
            if result == "error" {
                warn!(
                    reconciler = self.id,
                    unit = unit.to_string(),
                    error = format!("{error:#}"),
                    "a pass failed"
                );
            }
            failing.insert(unit.clone(), failures + 1);
            Some(
                FIRST_RETRY
                    .saturating_mul(2u32.saturating_pow(failures))
                    .min(LAST_RETRY),
            )
        })
    }

    /// Whether what the watches lack really does not exist.
    pub(super) fn is_sound(&self) -> bool {
        self.tracker.lock().health().all(Health::is_reliable)
            && self.reflectors.iter().all(|reflector| reflector.staleness() < STALE)
    }
}
