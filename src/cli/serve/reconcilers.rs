//! Running the reconcilers that are on, while this replica leads.

use std::collections::HashMap;
use std::future::pending;
use std::sync::Arc;

use anyhow::Result;
use futures::future::select_all;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::replica::Replica;
use crate::controller::Running;
use crate::controller::runtime::{self, Environment};
use crate::kube::{Cluster, Lease};
use crate::quota::meter::{Metering, MonthToDate};
use crate::server::Shared;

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
    lease
        .while_leading(|| follow_config(replica, &environment, handover))
        .await
}

async fn follow_config(replica: &Replica, environment: &Environment, handover: &Handover) -> Result<()> {
    let leading = handover.work.token();
    let Shared { live, metrics, .. } = &*replica.shared;
    let cluster = &environment.cluster;
    let month_to_date = Arc::<Mutex<MonthToDate>>::default();
    let mut config = replica.config.reconcilers.clone();
    let mut workers = Workers::default();
    let mut metering = None;
    loop {
        let enabled = config.borrow_and_update().clone();
        workers.update(enabled.running, environment);
        if enabled.gpu_usage.is_none() {
            metering = None;
        }
        let start_metering = || Metering::new(cluster.clone(), live.clone(), metrics.clone(), month_to_date.clone());
        let meter = async {
            match enabled.gpu_usage {
                Some(settings) => metering.get_or_insert_with(start_metering).run(settings).await,
                None => pending().await,
            }
        };
        let publish = async {
            match enabled.quota_status {
                Some(status) => status.keep(cluster, live, metrics, &month_to_date).await,
                None => pending().await,
            }
        };
        tokio::select! {
            changed = config.changed() => changed?,
            ended = workers.first_to_end() => return ended,
            () = publish => {}
            () = meter => {}
            () = handover.begun.cancelled() => break,
        }
    }
    if let Some(metering) = &mut metering {
        metering.hand_over().await;
    }
    drop(leading);
    pending().await
}

/// A task for each reconciler.
#[derive(Default)]
struct Workers {
    by_settings: HashMap<String, AbortOnDropHandle<Result<()>>>,
}

impl Workers {
    /// Restarts only those whose settings changed, and stops those that are not `wanted`.
    fn update(&mut self, wanted: Vec<Running>, environment: &Environment) {
        let mut previous = std::mem::take(&mut self.by_settings);
        for running in wanted {
            let settings = format!("{running:?}");
            let worker = match previous.remove(&settings) {
                Some(worker) => worker,
                None => {
                    let work = runtime::run(running.id, running.reconciler, environment.clone());
                    AbortOnDropHandle::new(tokio::spawn(work))
                }
            };
            self.by_settings.insert(settings, worker);
        }
    }

    async fn first_to_end(&mut self) -> Result<()> {
        if self.by_settings.is_empty() {
            return pending().await;
        }
        let (ended, ..) = select_all(self.by_settings.values_mut()).await;
        ended?
    }
}
