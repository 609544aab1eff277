//! Leader election. Admission needs no leader; registration and the reconcilers do.

use std::time::{Duration, Instant};

use admitd_webhooks::k8s::resource::Resource;
use k8s_openapi::api::coordination::v1 as api;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use tokio::sync::watch;
use tracing::{info, warn};

use super::{ApiResult, Cluster, Collection};

pub const LEASES: Resource = Resource::built_in("coordination.k8s.io", "leases", "Lease");
pub const LEASE_NAME: &str = "admitd";

const DURATION_SECONDS: u16 = 10;
/// The holder steps down this long after its last renewal, well before anyone may take over.
const RENEW_WITHIN: Duration = Duration::from_secs(7);
const PERIOD: Duration = Duration::from_secs(2);

pub struct Lease {
    cluster: Cluster,
    at: Collection,
    identity: String,
    /// `None` until the first attempt has had an answer.
    leading: watch::Sender<Option<bool>>,
}

impl Lease {
    pub fn new(cluster: Cluster, namespace: &str) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "admitd".into());
        let identity = format!("{host}_{}_{:08x}", std::process::id(), fastrand::u32(..));
        Self {
            cluster,
            at: Collection::of(&LEASES).within(namespace),
            identity,
            leading: watch::Sender::new(None),
        }
    }

    pub fn leading(&self) -> watch::Receiver<Option<bool>> {
        self.leading.subscribe()
    }

    pub fn is_leading(&self) -> bool {
        *self.leading.borrow() == Some(true)
    }

    /// Runs `work` whenever this replica leads, and drops it the moment that it does not.
    pub async fn while_leading<F: Future<Output = anyhow::Result<()>>>(
        &self,
        work: impl Fn() -> F,
    ) -> anyhow::Result<()> {
        let mut leading = self.leading();
        loop {
            leading.wait_for(|leading| *leading == Some(true)).await?;
            tokio::select! {
                ended = work() => return ended,
                _ = leading.wait_for(|leading| *leading != Some(true)) => {}
            }
        }
    }

    /// Takes the Lease when it is free, and keeps it.
    pub async fn campaign(&self) {
        // Expiry goes by how long we have seen it unchanged, so clocks need not agree.
        let mut seen = (None, Instant::now());
        let (mut renewed, mut complained) = (Instant::now(), false);
        loop {
            let started = Instant::now();
            let limit = if self.is_leading() {
                RENEW_WITHIN.saturating_sub(renewed.elapsed())
            } else {
                RENEW_WITHIN
            };
            match tokio::time::timeout(limit, self.attempt(&mut seen)).await {
                Ok(Ok(holds)) => {
                    (renewed, complained) = (started, false);
                    self.announce(holds);
                }
                failed => {
                    if let Ok(Err(error)) = failed
                        && !error.is_conflict()
                        && !std::mem::replace(&mut complained, true)
                    {
                        warn!(error = error.message, "cannot read or write the Lease");
                    }
                    if !self.is_leading() || renewed.elapsed() + PERIOD >= RENEW_WITHIN {
                        self.announce(false);
                    }
                }
            }
            tokio::time::sleep(if self.is_leading() { PERIOD } else { PERIOD / 2 }).await;
        }
    }

    async fn attempt(&self, seen: &mut (Option<String>, Instant)) -> ApiResult<bool> {
        let mut lease: api::Lease = self.cluster.get_as(&self.at, LEASE_NAME).await?.unwrap_or_default();
        if seen.0 != lease.metadata.resource_version {
            *seen = (lease.metadata.resource_version.clone(), Instant::now());
        }
        let (spec, now) = (
            lease.spec.get_or_insert_default(),
            Some(MicroTime(jiff::Timestamp::now())),
        );
        let holder = spec.holder_identity.as_deref().unwrap_or_default();
        if holder != self.identity {
            let duration = Duration::from_secs(spec.lease_duration_seconds.unwrap_or(0).unsigned_abs().into());
            if !holder.is_empty() && seen.1.elapsed() < duration {
                return Ok(false);
            }
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time.clone_from(&now);
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        spec.renew_time = now;
        spec.lease_duration_seconds = Some(DURATION_SECONDS.into());
        lease.metadata.name = Some(LEASE_NAME.into());
        self.cluster.swap(&self.at, &lease).await.map(|_| true)
    }

    /// Whether some replica has renewed it lately, by our clock.
    pub async fn is_held(&self) -> ApiResult<bool> {
        let spec = self
            .cluster
            .get_as::<api::Lease>(&self.at, LEASE_NAME)
            .await?
            .and_then(|lease| lease.spec);
        let renewed = spec
            .filter(|spec| spec.holder_identity.is_some())
            .and_then(|spec| spec.renew_time);
        Ok(renewed.is_some_and(|at| jiff::Timestamp::now().duration_since(at.0).as_secs() < DURATION_SECONDS.into()))
    }

    /// Gives the Lease up, so that another replica need not wait for it to expire.
    pub async fn resign(&self) -> ApiResult<()> {
        self.announce(false);
        if let Some(mut lease) = self.cluster.get_as::<api::Lease>(&self.at, LEASE_NAME).await?
            && lease
                .spec
                .as_mut()
                .and_then(|spec| spec.holder_identity.take())
                .as_ref()
                == Some(&self.identity)
        {
            self.cluster.swap(&self.at, &lease).await?;
        }
        Ok(())
    }

    fn announce(&self, leading: bool) {
        if self
            .leading
            .send_if_modified(|known| known.replace(leading) != Some(leading))
        {
            info!(leading, identity = self.identity, "leadership");
        }
    }
}
