//! Leader election. Admission needs no leader; registration and the reconcilers do.

use std::time::{Duration, Instant};

use admitd_core::k8s::resource::Resource;
use k8s_openapi::api::coordination::v1 as api;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use tokio::sync::watch;
use tracing::{info, warn};

use super::client::Cluster;
use super::collection::Collection;
use super::error::ApiResult;

pub const LEASES: Resource = Resource::built_in("coordination.k8s.io", "leases", "Lease");
pub const LEASE_NAME: &str = "admitd";

const DURATION_SECONDS: u16 = 10;
/// The holder steps down this long after its last renewal, well before anyone may take over.
const RENEW_WITHIN: Duration = Duration::from_secs(7);
const PERIOD: Duration = Duration::from_secs(2);
/// The longer wait of a replica that started after the last renewal. One that ran beside the dead leader goes first,
/// since it remembers the Pods that the leader had not billed yet.
const NEWCOMER_DELAY: Duration = Duration::from_secs(2);

/// Expiry goes by how long we have seen the Lease unchanged, so clocks need not agree.
struct Observed {
    version: Option<String>,
    since: Instant,
    /// Whether we have seen the Lease change.
    has_changed: bool,
}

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
        let mut observed = Observed {
            version: None,
            since: Instant::now(),
            has_changed: false,
        };
        let mut renewed = Instant::now();
        let mut has_warned = false;
        loop {
            let started = Instant::now();
            let limit = if self.is_leading() {
                RENEW_WITHIN.saturating_sub(renewed.elapsed())
            } else {
                RENEW_WITHIN
            };
            let outcome = tokio::time::timeout(limit, self.acquire_or_renew(&mut observed)).await;
            if let Ok(Ok(holds)) = outcome {
                renewed = started;
                has_warned = false;
                self.announce(holds);
            } else if !self.is_leading() || renewed.elapsed() + PERIOD >= RENEW_WITHIN {
                self.announce(false);
            }
            if let Ok(Err(error)) = outcome
                && !error.is_conflict()
                && !has_warned
            {
                has_warned = true;
                warn!(error = error.message, "cannot read or write the Lease");
            }
            tokio::time::sleep(if self.is_leading() { PERIOD } else { PERIOD / 2 }).await;
        }
    }

    /// Returns whether this replica holds it now.
    async fn acquire_or_renew(&self, observed: &mut Observed) -> ApiResult<bool> {
        let mut lease: api::Lease = self.cluster.get_as(&self.at, LEASE_NAME).await?.unwrap_or_default();
        if observed.version != lease.metadata.resource_version {
            *observed = Observed {
                has_changed: observed.version.is_some(),
                version: lease.metadata.resource_version.clone(),
                since: Instant::now(),
            };
        }
        let now = MicroTime(jiff::Timestamp::now());
        let spec = lease.spec.get_or_insert_default();
        let holder = spec.holder_identity.as_deref().unwrap_or_default();
        if holder != self.identity {
            let seconds = spec.lease_duration_seconds.unwrap_or(0).unsigned_abs();
            let delay = if observed.has_changed {
                Duration::ZERO
            } else {
                NEWCOMER_DELAY
            };
            if !holder.is_empty() && observed.since.elapsed() < Duration::from_secs(seconds.into()) + delay {
                return Ok(false);
            }
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        spec.renew_time = Some(now);
        spec.lease_duration_seconds = Some(DURATION_SECONDS.into());
        lease.metadata.name = Some(LEASE_NAME.into());
        self.cluster.swap(&self.at, &lease).await?;
        Ok(true)
    }

    /// Whether some replica has renewed it lately, by our clock.
    pub async fn is_held(&self) -> ApiResult<bool> {
        let lease: api::Lease = self.cluster.get_as(&self.at, LEASE_NAME).await?.unwrap_or_default();
        let spec = lease.spec.unwrap_or_default();
        let Some(MicroTime(renewed)) = spec.renew_time else {
            return Ok(false);
        };
        let age = jiff::Timestamp::now().duration_since(renewed);
        Ok(spec.holder_identity.is_some() && age.as_secs() < DURATION_SECONDS.into())
    }

    /// Gives the Lease up, so that another replica need not wait for it to expire.
    pub async fn resign(&self) -> ApiResult<()> {
        self.announce(false);
        let mut lease: api::Lease = self.cluster.get_as(&self.at, LEASE_NAME).await?.unwrap_or_default();
        let spec = lease.spec.get_or_insert_default();
        if spec.holder_identity.as_ref() == Some(&self.identity) {
            spec.holder_identity = None;
            self.cluster.swap(&self.at, &lease).await?;
        }
        Ok(())
    }

    fn announce(&self, leading: bool) {
        let has_changed = self
            .leading
            .send_if_modified(|known| known.replace(leading) != Some(leading));
        if has_changed {
            info!(leading, identity = self.identity, "leadership");
        }
    }
}

#[cfg(test)]
mod tests {
    use admitd_testkit::objects::{With, named};
    use admitd_testkit::{ControlPlane, Proxy};
    use serde_json::json;

    use super::*;
    use crate::kube::testing::{connect, eventually};

    async fn until(lease: &Lease, leading: bool) {
        let mut receiver = lease.leading();
        eventually("the Lease", receiver.wait_for(|known| *known == Some(leading)))
            .await
            .unwrap();
    }

    /// Campaigns until `scenario` ends.
    async fn campaigning(lease: &Lease, scenario: impl Future<Output = ()>) {
        tokio::select! {
            () = lease.campaign() => {}
            () = scenario => {}
        }
    }

    #[tokio::test]
    async fn only_one_replica_leads_and_it_steps_down_before_another_takes_over() {
        let plane = ControlPlane::bare();
        let link = Proxy::start(([127, 0, 0, 1], 0).into(), &[plane.port]);
        let first = Lease::new(
            connect(plane.kubeconfig_via("admitd", link.address.port())).await,
            "team",
        );
        let second = Lease::new(connect(plane.kubeconfig("admitd")).await, "team");
        let takeover = async {
            until(&second, false).await;
            second.resign().await.unwrap();
            assert!(second.is_held().await.unwrap(), "only the holder can give it up");

            link.set_backends(&[]);
            link.cut();
            until(&second, true).await;
            assert!(!first.is_leading());
        };
        let scenario = async {
            until(&first, true).await;
            campaigning(&second, takeover).await;
        };
        campaigning(&first, scenario).await;

        second.resign().await.unwrap();
        assert!(!second.is_leading());
        assert!(!second.is_held().await.unwrap());
    }

    #[tokio::test]
    async fn a_dead_holders_lease_expires_whatever_its_clock_said() {
        let plane = ControlPlane::bare();
        let stored = named("coordination.k8s.io/v1", "Lease", "team", LEASE_NAME);
        let spec =
            json!({"holderIdentity": "dead", "leaseDurationSeconds": 1, "renewTime": "2999-01-01T00:00:00.000000Z"});
        plane.create(&stored.with_spec(spec)).ok();
        let lease = Lease::new(connect(plane.kubeconfig("admitd")).await, "team");
        let scenario = async {
            until(&lease, false).await;
            until(&lease, true).await;
        };
        campaigning(&lease, scenario).await;
        assert_eq!(plane.get(&stored).unwrap()["spec"]["holderIdentity"], lease.identity);
    }
}
