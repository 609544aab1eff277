//! What a replica does in a cluster beside answering: standing for leader, registering, and
//! running the reconcilers.

use std::sync::Arc;
use std::time::Duration;

use admitd_webhooks::admission::hook::Phase;
use admitd_webhooks::view::{Namespace, Projection};
use anyhow::Result;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::reconcilers::{self, Handover};
use super::replica::Replica;
use super::tasks::Tasks;
use crate::kube::{Cluster, Collection, Lease};
use crate::server::registration::{Registrar, Target};

/// How long a last call may delay the exit.
const EXIT_TIMEOUT: Duration = Duration::from_secs(3);
const FLUSH_INTERVAL: Duration = Duration::from_secs(1);
const FLUSH_RETRY: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct LeaderTasks {
    replica: Arc<Replica>,
    cluster: Cluster,
    lease: Arc<Lease>,
    resigned: CancellationToken,
    handover: Handover,
}

impl LeaderTasks {
    /// `None` without a cluster.
    pub async fn new(replica: &Arc<Replica>) -> Option<Self> {
        let cluster = replica.cluster.clone()?;
        // Outside a cluster there is no install to make the namespace. A failure shows when it is needed.
        if replica.options.address.register_url.is_some() {
            let namespace = json!({"metadata": {"name": replica.namespace}});
            let _ = cluster.swap(&Collection::of(&Namespace::RESOURCE), &namespace).await;
        }
        Some(Self {
            replica: replica.clone(),
            lease: Arc::new(Lease::new(cluster.clone(), &replica.namespace)),
            cluster,
            resigned: CancellationToken::new(),
            handover: Handover::default(),
        })
    }

    /// Call this once reviews can be answered, so that a first install cannot lock itself out.
    pub async fn start(&self, tasks: &mut Tasks) -> Result<()> {
        tasks.spawn("Lease", self.clone().campaign());
        tasks.spawn("denial count", self.clone().count_denials());
        let reconcilers = reconcilers::run(self.replica.clone(), self.lease.clone(), self.handover.clone());
        tasks.spawn_fallible("reconciler", reconcilers);

        let Some(target) = &self.replica.target else {
            return Ok(());
        };
        let mut mutating = self.start_registrar(Phase::Mutate, target, tasks);
        let mut validating = self.start_registrar(Phase::Validate, target, tasks);
        // Behind a Service, being ready must not wait on anything that a broken install could withhold.
        if matches!(target, Target::Url(_)) {
            mutating.wait_for(|settled| *settled).await?;
            validating.wait_for(|settled| *settled).await?;
        }
        Ok(())
    }

    /// The receiver tells when the registrar has nothing left to write.
    fn start_registrar(&self, phase: Phase, target: &Target, tasks: &mut Tasks) -> watch::Receiver<bool> {
        let (settled, receiver) = watch::channel(false);
        let registrar = Registrar {
            phase,
            cluster: self.cluster.clone(),
            target: target.clone(),
            engine: self.replica.config.engine.clone(),
            leading: self.lease.leading(),
            ca_bundle: self.replica.ca_bundle.clone(),
            metrics: self.replica.shared.metrics.clone(),
            settled,
        };
        tasks.spawn("registration", registrar.run());
        receiver
    }

    async fn campaign(self) {
        let mut leading = self.lease.leading();
        let campaign = self.resigned.run_until_cancelled(self.lease.campaign());
        let update_metric = async {
            while leading.changed().await.is_ok() {
                self.replica.shared.metrics.leader.set(self.lease.is_leading().into());
            }
        };
        tokio::join!(campaign, update_metric);
    }

    /// Hands the leader's work over, at the start of the drain.
    pub async fn resign(&self) {
        let _ = timeout(EXIT_TIMEOUT, self.handover.complete()).await;
        self.resigned.cancel();
        let _ = timeout(EXIT_TIMEOUT, self.lease.resign()).await;
    }

    /// Saves what is only in memory, at the very end.
    pub async fn finish(&self) {
        let _ = timeout(EXIT_TIMEOUT, self.flush_denials()).await;
    }

    async fn count_denials(self) {
        loop {
            let flushed = self.flush_denials().await;
            let pause = if flushed { FLUSH_INTERVAL } else { FLUSH_RETRY };
            sleep(pause).await;
        }
    }

    /// Returns whether it worked.
    async fn flush_denials(&self) -> bool {
        let denials = &self.replica.denials;
        if self.replica.config.reconcilers.borrow().quota_status.is_none() {
            denials.discard();
        }
        if let Err(error) = denials.flush(&self.cluster).await {
            warn!(error = error.message, "cannot add denials to a quota's status");
            return false;
        }
        true
    }
}
