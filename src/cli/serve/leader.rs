//! What a replica does in a cluster beside answering: standing for leader, registering, and
//! running the reconcilers.

use std::sync::Arc;
use std::time::Duration;

use admitd_core::admission::hook::Phase;
use admitd_core::store::{Namespace, Projection};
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
use crate::quota::status::QuotaStatus;
use crate::server::registration::{Progress, Registrar, Target};
use crate::server::tokens::{self, KeySecret};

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
        let key = KeySecret::new(self.cluster.clone(), &self.replica.namespace);
        tasks.spawn("token key", key.clone().keep(self.replica.shared.tokens.clone()));
        // Behind a Service, the first registration waits for a replica to be ready.
        let ready_at = match target {
            Target::Url(_) => Progress::Settled,
            Target::Service { .. } => Progress::Read,
        };
        let registrars = [Phase::Mutate, Phase::Validate].map(|phase| self.start_registrar(phase, target, tasks));
        for mut progress in registrars {
            progress.wait_for(|progress| *progress >= ready_at).await?;
        }
        tasks.spawn("token rotation", self.clone().rotate_tokens(key, target.clone()));
        Ok(())
    }

    async fn rotate_tokens(self, key: KeySecret, target: Target) {
        let can_be_reached = || target.can_be_reached(&self.cluster);
        tokens::rotate(key, &self.replica.shared.tokens, self.lease.leading(), can_be_reached).await;
    }

    fn start_registrar(&self, phase: Phase, target: &Target, tasks: &mut Tasks) -> watch::Receiver<Progress> {
        let (progress, receiver) = watch::channel(Progress::Starting);
        let registrar = Registrar {
            phase,
            cluster: self.cluster.clone(),
            target: target.clone(),
            engine: self.replica.config.engine.clone(),
            live: self.replica.shared.live.clone(),
            leading: self.lease.leading(),
            ca_bundle: self.replica.ca_bundle.clone(),
            metrics: self.replica.shared.metrics.clone(),
            tokens: self.replica.shared.tokens.clone(),
            progress,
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
        if self.replica.config.reconcilers.borrow().get::<QuotaStatus>().is_none() {
            denials.discard();
        }
        if let Err(error) = denials.flush(&self.cluster).await {
            warn!(error = error.message, "cannot add denials to a quota's status");
            return false;
        }
        true
    }
}
