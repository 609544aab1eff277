//! Running the reconcilers that are on, while this replica leads.

use std::collections::HashMap;
use std::future::pending;
use std::sync::Arc;

use anyhow::Result;
use futures::future::select_all;
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

use super::replica::Replica;
use crate::controller::Running;
use crate::controller::runtime::{self, Environment};
use crate::kube::{Cluster, Lease};
use crate::quota::status::QuotaStatus;
use crate::server::Shared;

/// Reconcilers get a thread and a client of their own, so that they can never delay a review.
pub async fn run(replica: Arc<Replica>, lease: Arc<Lease>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (sender, ended) = oneshot::channel();
    let thread = std::thread::Builder::new().name("reconcilers".into());
    thread.spawn(move || {
        let result = runtime.block_on(run_while_leading(&replica, &lease));
        let _ = sender.send(result);
    })?;
    ended.await?
}

async fn run_while_leading(replica: &Replica, lease: &Lease) -> Result<()> {
    let environment = Environment {
        cluster: Cluster::connect(&replica.options.connection).await?,
        namespace: replica.namespace.clone(),
        metrics: replica.shared.metrics.clone(),
        outside: replica.outside.clone(),
    };
    lease.while_leading(|| follow_config(replica, &environment)).await
}

async fn follow_config(replica: &Replica, environment: &Environment) -> Result<()> {
    let mut config = replica.config.reconcilers.clone();
    let mut workers = Workers::default();
    loop {
        let enabled = config.borrow_and_update().clone();
        workers.update(enabled.running, environment);
        tokio::select! {
            changed = config.changed() => changed?,
            ended = workers.first_to_end() => return ended,
            () = keep_quota_status(enabled.quota_status, &environment.cluster, &replica.shared) => {}
        }
    }
}

async fn keep_quota_status(status: Option<QuotaStatus>, cluster: &Cluster, shared: &Shared) {
    match status {
        Some(status) => status.keep(cluster, &shared.live, &shared.metrics).await,
        None => pending().await,
    }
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
