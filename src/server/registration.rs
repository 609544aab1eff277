//! Keeping the entries of the two webhook configurations.
//!
//! The install owns the configurations, so they go when it does. Every replica watches them, and
//! the leader fills them in: by merge patch, which replaces all entries at once and never creates.

mod configuration;
pub mod endpoints;
mod repairs;

use std::sync::Arc;
use std::time::Duration;

use admitd_core::admission::hook::Phase;
use admitd_core::k8s::object::Meta;
use admitd_quota::usage::hardware::Discovered;
use admitd_webhooks::engine::{Engine, Entry};
use anyhow::{Result, bail};
use k8s_openapi::api::admissionregistration::v1::WebhookClientConfig;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};
use tracing::{info, warn};

pub use self::configuration::{NAME, Target, resource};
use self::repairs::Repairs;
use super::tls::CaBundle;
use super::tokens::{self, Signer, Tokens};
use crate::kube::{ApiError, Change, Cluster, Collection, decode};
use crate::live::LiveView;
use crate::telemetry::metrics::Metrics;

/// The break-glass annotation.
pub const PAUSED: &str = "admitd.dev/paused";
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

    /// That of its first entry. All have the same CAs, and tokens of the same generation.
    fn client_config(&self) -> Option<WebhookClientConfig> {
        let first = self.webhooks.first()?;
        Some(WebhookClientConfig::deserialize(&first["clientConfig"]).unwrap_or_default())
    }

    /// `None` if it has no entries.
    fn ca_bundle(&self) -> Option<String> {
        let pem = self.client_config()?.ca_bundle.unwrap_or_default();
        Some(String::from_utf8_lossy(&pem.0).into())
    }

    /// `None` if it has no entries, or they have no tokens.
    fn token_generation(&self) -> Option<u64> {
        let WebhookClientConfig { url, service, .. } = self.client_config()?;
        tokens::generation_in(&url.or(service.and_then(|service| service.path))?)
    }
}

/// What a configuration should be made from.
struct Inputs {
    entries: Vec<Entry>,
    ca_bundle: String,
    signer: Signer,
    leading: Option<bool>,
}

/// How far a registrar has come.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Progress {
    Starting,
    /// It has read the configuration, so this replica knows which tokens are current.
    Read,
    /// This replica has nothing left to write.
    Settled,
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
    pub live: Arc<LiveView>,
    pub leading: watch::Receiver<Option<bool>>,
    pub ca_bundle: Arc<CaBundle>,
    pub metrics: Arc<Metrics>,
    pub tokens: Arc<Tokens>,
    pub progress: watch::Sender<Progress>,
}

impl Registrar {
    pub async fn run(self) {
        let mut engines = self.engine.clone();
        let mut leadership = self.leading.clone();
        let mut bundles = self.ca_bundle.subscribe();
        let mut signers = self.tokens.subscribe();
        let mut last_error = None;
        let mut repairs = Repairs::default();
        loop {
            let Some(signer) = signers.borrow_and_update().clone() else {
                let _ = signers.changed().await;
                continue;
            };
            let discovered = self.discovered();
            let engine = engines.borrow_and_update().clone();
            let inputs = Inputs {
                entries: discovered.as_ref().map_or_else(
                    || engine.entries().to_vec(),
                    |discovered| engine.entries_with(discovered),
                ),
                ca_bundle: bundles.borrow_and_update().clone(),
                signer,
                leading: *leadership.borrow_and_update(),
            };
            let next = match self.pass(&inputs, &mut repairs).await {
                Ok(next) => next,
                Err(error) if error.downcast_ref().is_some_and(ApiError::is_conflict) => NextPass::Now,
                Err(error) => {
                    let error = Some(tokens::without_signatures(&error.to_string()));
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
                () = self.until_discovered_differs(&discovered) => {}
                Ok(()) = engines.changed() => {}
                Ok(()) = leadership.changed() => {}
                Ok(()) = bundles.changed() => {}
                Ok(()) = signers.changed() => {}
            }
        }
    }

    fn discovered(&self) -> Option<Arc<Discovered>> {
        Some(self.live.read().view.usage()?.discovered().clone())
    }

    /// Polls, since the view changes many times a second and this next to never.
    async fn until_discovered_differs(&self, known: &Option<Arc<Discovered>>) {
        while self.discovered() == *known {
            sleep(RETRY).await;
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

    fn configuration(&self, inputs: &Inputs, generation: u64) -> Value {
        let signer = inputs.signer.at(generation);
        self.target
            .configuration(&inputs.entries, self.phase, &inputs.ca_bundle, Some(&signer))
    }

    async fn pass(&self, inputs: &Inputs, repairs: &mut Repairs) -> Result<NextPass> {
        let (text, version) = self.cluster.observe(&self.collection(), NAME).await?;
        let stored: Option<Stored> = text.as_deref().map(decode).transpose()?;
        let stored = stored.as_ref();
        let generation = stored.and_then(Stored::token_generation);
        self.tokens.note_registered(self.phase, generation, &inputs.signer);
        self.ca_bundle
            .note_published(self.phase, stored.and_then(Stored::ca_bundle));
        self.reach(Progress::Read);

        // A change of the tokens is routine, and so neither a lapse nor a repair for the metrics.
        let generation = generation.unwrap_or(inputs.signer.generation);
        let mut in_sync = stored.is_some_and(|stored| stored.has_entries_of(&self.configuration(inputs, generation)));
        let has_old_tokens = generation != inputs.signer.generation;
        let paused = stored.is_some_and(Stored::is_paused);
        let metrics = &self.metrics;
        let label = [("configuration", self.phase.as_str())];
        metrics.registration_paused.get_or_create(&label).set(paused.into());
        metrics.registration_in_sync.get_or_create(&label).set(in_sync.into());

        if inputs.leading == Some(true) && !paused && (!in_sync || has_old_tokens) {
            let wanted = self.configuration(inputs, inputs.signer.generation);
            if let Some(due) = repairs.not_before(&wanted) {
                return Ok(NextPass::At(due));
            }
            if stored.is_some_and(|stored| stored.webhooks.is_empty())
                && !self.target.can_be_reached(&self.cluster).await
            {
                bail!("the Service has no ready endpoint yet");
            }
            if self.write(stored, &wanted).await? {
                repairs.note_write(&wanted);
                if !in_sync {
                    info!(configuration = self.phase.as_str(), "registered");
                    metrics.registration_writes.get_or_create(&label).inc();
                }
                return Ok(NextPass::Now);
            }
            // A write that changes nothing means that this API server has defaults that we do not know.
            in_sync = true;
            metrics.registration_in_sync.get_or_create(&label).set(1);
        }
        if in_sync || paused || inputs.leading == Some(false) {
            self.reach(Progress::Settled);
        }
        Ok(NextPass::OnChange { since_version: version })
    }

    fn reach(&self, progress: Progress) {
        if *self.progress.borrow() < progress {
            self.progress.send_replace(progress);
        }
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
