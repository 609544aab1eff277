//! Keeping the entries of the two webhook configurations.
//!
//! The install owns the configurations, so they go when it does. Every replica watches them, and
//! the leader fills them in: by merge patch, which replaces all entries at once and never creates.

mod configuration;
pub mod endpoints;
mod repairs;

use std::sync::Arc;
use std::time::Duration;

use admitd_webhooks::admission::hook::Phase;
use admitd_webhooks::engine::Engine;
use admitd_webhooks::k8s::object::Meta;
use anyhow::{Result, bail};
use k8s_openapi::api::admissionregistration::v1::WebhookClientConfig;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};
use tracing::{info, warn};

pub use configuration::{NAME, Target, resource};

use self::repairs::Repairs;
use super::tls::CaBundle;
use crate::kube::{ApiError, Change, Cluster, Collection, decode};
use crate::telemetry::metrics::Metrics;

/// The break-glass annotation.
const PAUSED: &str = "admitd.dev/paused";
const RETRY: Duration = Duration::from_secs(1);

/// A stored configuration of either kind.
#[derive(Deserialize)]
struct Stored {
    metadata: Meta,
    /// As JSON, so that a field that `k8s-openapi` does not know still counts as a difference.
    #[serde(default)]
    webhooks: Vec<Value>,
}

impl Stored {
    fn is_paused(&self) -> bool {
        self.metadata.annotation(PAUSED) == Some("true")
    }

    fn has_entries_of(&self, configuration: &Value) -> bool {
        configuration["webhooks"].as_array() == Some(&self.webhooks)
    }

    /// `None` if it has no entries.
    fn ca_bundle(&self) -> Option<String> {
        let first = self.webhooks.first()?;
        let client_config = WebhookClientConfig::deserialize(&first["clientConfig"]).unwrap_or_default();
        let pem = client_config.ca_bundle.unwrap_or_default();
        Some(String::from_utf8_lossy(&pem.0).into())
    }
}

/// When the next pass is due, unless an input changes first.
enum NextPass {
    Now,
    OnChange { since_version: u64 },
    At(Instant),
}

/// Keeps one of the two configurations.
pub struct Registrar {
    pub phase: Phase,
    pub cluster: Cluster,
    pub target: Target,
    pub engine: watch::Receiver<Arc<Engine>>,
    pub leading: watch::Receiver<Option<bool>>,
    pub ca_bundle: Arc<CaBundle>,
    pub metrics: Arc<Metrics>,
    /// Set once this replica has nothing left to write.
    pub settled: watch::Sender<bool>,
}

impl Registrar {
    pub async fn run(self) {
        let mut engines = self.engine.clone();
        let mut leadership = self.leading.clone();
        let mut bundles = self.ca_bundle.subscribe();
        let mut last_error = None;
        let mut repairs = Repairs::default();
        loop {
            let engine = engines.borrow_and_update().clone();
            let bundle = bundles.borrow_and_update().clone();
            let leading = *leadership.borrow_and_update();
            let wanted = self.target.configuration(&engine, self.phase, &bundle);
            let next = match self.pass(&wanted, leading, &mut repairs).await {
                Ok(next) => next,
                Err(error) if error.downcast_ref().is_some_and(ApiError::is_conflict) => NextPass::Now,
                Err(error) => {
                    let error = Some(error.to_string());
                    if error != last_error {
                        warn!(configuration = self.phase.as_str(), error, "cannot register");
                        last_error = error;
                    }
                    NextPass::At(Instant::now() + RETRY)
                }
            };
            if matches!(next, NextPass::OnChange { .. }) {
                last_error = None;
            }
            tokio::select! {
                () = self.wait_for(next) => {}
                Ok(()) = engines.changed() => {}
                Ok(()) = leadership.changed() => {}
                Ok(()) = bundles.changed() => {}
            }
        }
    }

    fn collection(&self) -> Collection {
        Collection::of(&resource(self.phase))
    }

    async fn wait_for(&self, next: NextPass) {
        match next {
            NextPass::Now => {}
            NextPass::OnChange { since_version } => self.cluster.changed(&self.collection(), NAME, since_version).await,
            NextPass::At(time) => sleep_until(time).await,
        }
    }

    async fn pass(&self, wanted: &Value, leading: Option<bool>, repairs: &mut Repairs) -> Result<NextPass> {
        let (text, version) = self.cluster.observe(&self.collection(), NAME).await?;
        let stored: Option<Stored> = text.as_deref().map(decode).transpose()?;
        let stored = stored.as_ref();
        let paused = stored.is_some_and(Stored::is_paused);
        let mut in_sync = stored.is_some_and(|stored| stored.has_entries_of(wanted));
        self.ca_bundle
            .note_published(self.phase, stored.and_then(Stored::ca_bundle));

        let metrics = &self.metrics;
        let label = [("configuration", self.phase.as_str())];
        metrics.registration_paused.get_or_create(&label).set(paused.into());
        metrics.registration_in_sync.get_or_create(&label).set(in_sync.into());

        if leading == Some(true) && !paused && !in_sync {
            if let Some(due) = repairs.not_before(wanted) {
                return Ok(NextPass::At(due));
            }
            if let Target::Service { namespace, name, .. } = &self.target
                && stored.is_some_and(|stored| stored.webhooks.is_empty())
                && !endpoints::can_be_reached(&self.cluster, namespace, name).await
            {
                bail!("the Service {name} has no ready endpoint yet");
            }
            let changed = self.write(stored, wanted).await?;
            if changed {
                repairs.note_write(wanted);
                info!(configuration = self.phase.as_str(), "registered");
                metrics.registration_writes.get_or_create(&label).inc();
                return Ok(NextPass::Now);
            }
            // A write that changes nothing means that this API server has defaults that we do not know.
            in_sync = true;
            metrics.registration_in_sync.get_or_create(&label).set(1);
        }
        if in_sync || paused || leading == Some(false) {
            self.settled.send_replace(true);
        }
        Ok(NextPass::OnChange { since_version: version })
    }

    /// Returns whether the write changed anything.
    async fn write(&self, stored: Option<&Stored>, wanted: &Value) -> Result<bool> {
        let collection = self.collection();
        let Some(stored) = stored else {
            if matches!(self.target, Target::Service { .. }) {
                bail!("there is no {} {NAME}; the install makes it", resource(self.phase).kind);
            }
            self.cluster.swap(&collection, wanted).await?;
            return Ok(true);
        };
        let version = &stored.metadata.resource_version;
        let patch = json!({"metadata": {"resourceVersion": version}, "webhooks": wanted["webhooks"]});
        let answer = self.cluster.patch(&collection, NAME, "", Change::Merge, &patch).await?;
        let written: Stored = decode(&answer)?;
        Ok(written.metadata.resource_version != *version)
    }
}
