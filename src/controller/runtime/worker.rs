//! The loop of one reconciler: take units from the queue, run their passes, and retry with backoff.

#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::time::{Instant, sleep_until};
use tracing::{info, warn};

use super::environment::Environment;
use super::pass::{Controller, UnitCache};
use super::queue::{Next, backoff};
use super::reconciler::Reconciler;
use super::unit::Unit;
use crate::kube::ApiError;

/// Units at a time, so that a slow one does not hold up the others.
const CONCURRENCY: usize = 8;
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_secs(300);
/// A watch that dies or goes stale sends no event, so the loop looks at least this often.
const HEALTH_CHECK: Duration = Duration::from_secs(5);

/// Runs until it is dropped, which also ends its watches.
pub async fn run(id: &'static str, reconciler: Arc<dyn Reconciler>, environment: Environment) -> Result<()> {
    info!(reconciler = id, "starting");
    let controller = Controller::start(id, reconciler, environment);
    let informer = &controller.informer;
    let mut worker = Worker::new(&controller);
    let mut passes = FuturesUnordered::new();
    loop {
        ensure!(!informer.has_dead_watch(), "a watch of the reconciler {id} died");

        let mut wake_at = Instant::now() + HEALTH_CHECK;
        while worker.active.len() < CONCURRENCY && !informer.is_pending() {
            let next = informer.tracker.lock().next_unit(&worker.active);
            match next {
                Next::Due(unit) => {
                    let cache = worker.begin(&unit);
                    passes.push(run_pass(&controller, unit, cache));
                }
                Next::NotBefore(due) => {
                    wake_at = wake_at.min(due);
                    break;
                }
                Next::Empty => break,
            }
        }
        worker.update_gauges();

        tokio::select! {
            Some(pass) = passes.next() => worker.finish(pass),
            () = informer.changed.notified() => {}
            () = sleep_until(wake_at) => {}
        }
    }
}

struct FinishedPass {
    unit: Unit,
    cache: UnitCache,
    /// When to run the unit again, if nothing changes.
    result: Result<Option<Duration>>,
}

async fn run_pass(controller: &Controller, unit: Unit, mut cache: UnitCache) -> FinishedPass {
    let result = controller.reconcile(&unit, &mut cache).await;
    FinishedPass { unit, cache, result }
}

struct Worker<'a> {
    controller: &'a Controller,
    /// The units whose pass is under way.
    active: HashSet<Unit>,
    /// How many passes in a row have failed.
    failures: HashMap<Unit, u32>,
    /// Those of the units that are not active.
    caches: HashMap<Unit, UnitCache>,
}

impl<'a> Worker<'a> {
    fn new(controller: &'a Controller) -> Self {
        Self {
            controller,
            active: HashSet::new(),
            failures: HashMap::new(),
            caches: HashMap::new(),
        }
    }

    fn begin(&mut self, unit: &Unit) -> UnitCache {
        self.active.insert(unit.clone());
        self.caches.remove(unit).unwrap_or_default()
    }

    fn finish(&mut self, pass: FinishedPass) {
        let FinishedPass { unit, cache, result } = pass;
        self.active.remove(&unit);
        let requeue_after = match result {
            Ok(requeue_after) => {
                self.count_pass("ok");
                self.failures.remove(&unit);
                requeue_after
            }
            Err(error) => {
                self.report_failure(&unit, &error);
                Some(self.back_off(&unit))
            }
        };

        let mut tracker = self.controller.informer.tracker.lock();
        if let Some(delay) = requeue_after {
            tracker.schedule(unit.clone(), delay);
        }
        if !tracker.forget_if_unused(&unit) {
            self.caches.insert(unit, cache);
        }
    }

    fn back_off(&mut self, unit: &Unit) -> Duration {
        let failures = self.failures.entry(unit.clone()).or_default();
        let delay = backoff(FIRST_RETRY, *failures, LAST_RETRY);
        *failures += 1;
        delay
    }

    fn report_failure(&self, unit: &Unit, error: &anyhow::Error) {
        if error.downcast_ref().is_some_and(ApiError::is_conflict) {
            self.count_pass("conflict");
            return;
        }
        self.count_pass("error");
        warn!(
            reconciler = self.controller.id,
            unit = unit.to_string(),
            error = format!("{error:#}"),
            "a pass failed"
        );
    }

    fn count_pass(&self, result: &'static str) {
        let metrics = &self.controller.environment.metrics;
        let labels = [("reconciler", self.controller.id), ("result", result)];
        metrics.reconcile_passes.get_or_create(&labels).inc();
    }

    fn update_gauges(&self) {
        let metrics = &self.controller.environment.metrics;
        let informer = &self.controller.informer;
        for input in &self.controller.declaration.inputs {
            if let Some(gauge) = input.gauge
                && let Some(table) = informer.tracker.lock().store().table(&input.source)
            {
                gauge(metrics).set(table.count() as i64);
            }
        }

        let labels = [("reconciler", self.controller.id)];
        let active = self.active.len() as i64;
        let failing = self.failures.len() as i64;
        let synced = i64::from(informer.is_synced());
        metrics.reconcile_active.get_or_create(&labels).set(active);
        metrics.reconcile_failing.get_or_create(&labels).set(failing);
        metrics.reconcile_synced.get_or_create(&labels).set(synced);
    }
}
