//! Running the reconcilers that are on, while this replica leads.

use std::future::pending;
use std::sync::Arc;

use anyhow::Result;
use futures::stream::{FuturesUnordered, TryStreamExt};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::replica::Replica;
use crate::controller::runtime::Environment;
use crate::kube::{Cluster, Lease};
use crate::leader::{self, Term};
use crate::quota::meter::{MeterSettings, Observer};

/// Lets a leader that resigns store what only it knows.
#[derive(Clone, Default)]
pub struct Handover {
    begun: CancellationToken,
    work: TaskTracker,
}

impl Handover {
    /// Returns once that is done; at once, if this replica does not lead.
    pub async fn complete(&self) {
        self.begun.cancel();
        self.work.close();
        self.work.wait().await;
    }
}

/// Reconcilers get a thread and a client of their own, so that they can never delay a review.
pub async fn run(replica: Arc<Replica>, lease: Arc<Lease>, handover: Handover) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (sender, ended) = oneshot::channel();
    let thread = std::thread::Builder::new().name("reconcilers".into());
    thread.spawn(move || {
        let result = runtime.block_on(run_while_leading(&replica, &lease, &handover));
        let _ = sender.send(result);
    })?;
    ended.await?
}

async fn run_while_leading(replica: &Replica, lease: &Lease, handover: &Handover) -> Result<()> {
    let environment = Environment {
        cluster: Cluster::connect_without_retries(&replica.options.connection).await?,
        namespace: replica.namespace.clone(),
        metrics: replica.shared.metrics.clone(),
        outside: replica.outside.clone(),
    };
    let observer = Arc::default();
    let meter_settings = || replica.config.reconcilers.borrow().get::<MeterSettings>();
    tokio::select! {
        ended = lease.while_leading(|| run_tasks(replica, &environment, &observer, handover)) => ended,
        () = Observer::stand_by(&observer, &replica.shared.live, meter_settings) => Ok(()),
    }
}

async fn run_tasks(
    replica: &Replica,
    environment: &Environment,
    observer: &Arc<Mutex<Observer>>,
    handover: &Handover,
) -> Result<()> {
    let leading = handover.work.token();
    let term = Term {
        environment: environment.clone(),
        live: replica.shared.live.clone(),
        month_to_date: Arc::default(),
        observer: observer.clone(),
        resigning: handover.begun.clone(),
    };
    let tasks = leader::ALL
        .iter()
        .map(|task| task.run(&term, replica.config.reconcilers.clone()));
    tasks.collect::<FuturesUnordered<_>>().try_collect::<()>().await?;
    drop(leading);
    pending().await
}
