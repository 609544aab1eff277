//! What a replica does in a cluster beside answering: standing for leader, registering, and
//! running the reconcilers.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use admitd_webhooks::admission::hook::Phase;
use admitd_webhooks::view::{Namespace, Projection};
use anyhow::Result;
use futures::FutureExt;
use futures::future::{OptionFuture, select_all};
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::warn;

use super::Tasks;
use super::reload::Current;
use crate::cli::flags::Serve;
use crate::controller::runtime::{self, Environment};
use crate::controller::{Enabled, Running};
use crate::kube::{Cluster, Collection, Connection, Lease};
use crate::outside::HttpClient;
use crate::quota::status::Denials;
use crate::server::Shared;
use crate::server::registration::{Registrar, Target};
use crate::server::tls::CaBundle;

/// How long a last call may delay the exit.
const PARTING: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct LeaderTasks {
    cluster: Cluster,
    connection: Connection,
    outside: HttpClient,
    namespace: String,
    shared: Arc<Shared>,
    denials: Arc<Denials>,
    lease: Arc<Lease>,
    resigned: CancellationToken,
    reconcilers: watch::Receiver<Enabled>,
}

impl LeaderTasks {
    pub async fn new(
        options: &Serve,
        cluster: &Cluster,
        namespace: &str,
        shared: &Arc<Shared>,
        denials: &Arc<Denials>,
        outside: &HttpClient,
    ) -> Self {
        // Outside a cluster there is no install to make it. A failure shows when it is needed.
        if options.address.register_url.is_some() {
            let _ = cluster
                .swap(
                    &Collection::of(&Namespace::RESOURCE),
                    &json!({"metadata": {"name": namespace}}),
                )
                .await;
        }
        Self {
            cluster: cluster.clone(),
            connection: options.connection.clone(),
            outside: outside.clone(),
            namespace: namespace.into(),
            shared: shared.clone(),
            denials: denials.clone(),
            lease: Arc::new(Lease::new(cluster.clone(), namespace)),
            resigned: CancellationToken::new(),
            reconcilers: watch::channel(Enabled::default()).1,
        }
    }

    /// Call this once reviews can be answered, so that a first install cannot lock itself out.
    pub async fn start(
        &mut self,
        target: Option<Target>,
        trust: Arc<CaBundle>,
        current: Current,
        tasks: &mut Tasks,
    ) -> Result<()> {
        self.reconcilers = current.reconcilers;
        tasks.spawn("Lease", self.clone().campaign());
        tasks.spawn("denial count", self.clone().count_denials());
        tasks.spawn_fallible("reconciler", self.clone().reconcile_apart());
        let Some(target) = target else { return Ok(()) };
        let mut pending = Vec::new();
        for phase in [Phase::Mutate, Phase::Validate] {
            let (settled, receiver) = watch::channel(false);
            let registrar = Registrar {
                phase,
                cluster: self.cluster.clone(),
                target: target.clone(),
                engine: current.engine.clone(),
                leading: self.lease.leading(),
                trust: trust.clone(),
                metrics: self.shared.metrics.clone(),
                settled,
            };
            tasks.spawn("registration", registrar.run());
            pending.push(receiver);
        }
        // Behind a Service, being ready must not wait on anything that a broken install could withhold.
        for settled in pending.iter_mut().filter(|_| matches!(target, Target::Url(_))) {
            settled.wait_for(|settled| *settled).await?;
        }
        Ok(())
    }

    async fn campaign(self) {
        let mut leading = self.lease.leading();
        let mirror = async {
            while leading.changed().await.is_ok() {
                self.shared.metrics.leader.set(self.lease.is_leading().into());
            }
        };
        tokio::join!(self.resigned.run_until_cancelled(self.lease.campaign()), mirror);
    }

    /// Hands the leader's work over, at the start of the drain.
    pub async fn resign(&self) {
        self.resigned.cancel();
        let _ = timeout(PARTING, self.lease.resign()).await;
    }

    /// Saves what is only in memory, at the very end.
    pub async fn finish(&self) {
        let _ = timeout(PARTING, self.flush_denials()).await;
    }

    async fn count_denials(self) {
        loop {
            let pause = if self.flush_denials().await { 1 } else { 5 };
            sleep(Duration::from_secs(pause)).await;
        }
    }

    async fn flush_denials(&self) -> bool {
        if self.reconcilers.borrow().quota_status.is_none() {
            self.denials.discard();
        }
        let flushed = self.denials.flush(&self.cluster).await;
        flushed
            .inspect_err(|error| warn!(error = error.message, "cannot add denials to a quota's status"))
            .is_ok()
    }

    /// Reconcilers get a thread and a client of their own, so that they can never delay a review.
    async fn reconcile_apart(self) -> Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (sender, ended) = tokio::sync::oneshot::channel();
        let work = async move {
            let cluster = Cluster::connect(&self.connection).await?;
            let environment = Environment {
                cluster,
                namespace: self.namespace.clone(),
                metrics: self.shared.metrics.clone(),
                outside: self.outside.clone(),
            };
            self.lease.while_leading(|| self.reconcile(&environment)).await
        };
        std::thread::Builder::new()
            .name("reconcilers".into())
            .spawn(move || drop(sender.send(runtime.block_on(work))))?;
        ended.await?
    }

    /// Runs the reconcilers that are on. A reload restarts only those whose settings changed.
    async fn reconcile(&self, environment: &Environment) -> Result<()> {
        let (mut enabled, mut workers) = (self.reconcilers.clone(), HashMap::new());
        loop {
            let Enabled { running, quota_status } = enabled.borrow_and_update().clone();
            let mut before = std::mem::take(&mut workers);
            for wanted in running {
                let (settings, Running { id, reconciler }) = (format!("{wanted:?}"), wanted);
                let start = || AbortOnDropHandle::new(tokio::spawn(runtime::run(id, reconciler, environment.clone())));
                let worker = before.remove(&settings).unwrap_or_else(start);
                workers.insert(settings, worker);
            }
            drop(before);
            let statuses = quota_status
                .map(|status| status.keep_usage(&environment.cluster, &self.shared.live, &self.shared.metrics));
            let ends = workers
                .values_mut()
                .map(FutureExt::left_future)
                .chain([std::future::pending().right_future()]);
            tokio::select! {
                changed = enabled.changed() => changed?,
                (ended, ..) = select_all(ends) => return ended?,
                Some(()) = OptionFuture::from(statuses) => {}
            }
        }
    }
}
