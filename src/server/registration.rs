//! Keeping the entries of the two webhook configurations.
//!
//! The install owns the configurations, so they go when it does. Every replica watches them, and
//! the leader fills them in: by merge patch, which replaces all entries at once and never creates.

use std::sync::Arc;
use std::time::Duration;

use admitd_webhooks::admission::hook::Phase;
use admitd_webhooks::engine::{Engine, Entry};
use admitd_webhooks::k8s::object::Meta;
use admitd_webhooks::k8s::resource::Resource;
use anyhow::{Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::watch;
use tracing::{info, warn};

use super::tls::CaBundle;
use crate::kube::{ApiError, Change, Cluster, Collection, decode};
use crate::telemetry::metrics::Metrics;

pub const NAME: &str = "admitd";
/// The break-glass annotation.
const PAUSED: &str = "admitd.dev/paused";

pub const fn resource(phase: Phase) -> Resource {
    let (plural, kind) = match phase {
        Phase::Mutate => ("mutatingwebhookconfigurations", "MutatingWebhookConfiguration"),
        Phase::Validate => ("validatingwebhookconfigurations", "ValidatingWebhookConfiguration"),
    };
    Resource::built_in("admissionregistration.k8s.io", plural, kind).cluster_scoped()
}

/// Where the API server sends reviews.
#[derive(Clone)]
pub enum Target {
    Service { namespace: String, name: String, port: u16 },
    Url(http::Uri),
}

impl Target {
    /// The Service that the chart installs.
    pub fn usual(namespace: &str) -> Self {
        Self::Service {
            namespace: namespace.into(),
            name: NAME.into(),
            port: 443,
        }
    }

    /// The name that the certificate must have.
    pub fn host(&self) -> String {
        match self {
            Self::Service { namespace, name, .. } => format!("{name}.{namespace}.svc"),
            Self::Url(url) => url.host().unwrap_or_default().trim_matches(['[', ']']).into(),
        }
    }

    /// A whole configuration. An empty `bundle` is left out.
    pub fn configuration(&self, engine: &Engine, phase: Phase, bundle: &str) -> Value {
        let entries = engine.entries().iter().filter(|entry| entry.phase == phase);
        json!({
            "apiVersion": resource(phase).api_version(),
            "kind": resource(phase).kind,
            "metadata": {"name": NAME},
            "webhooks": entries.map(|entry| self.webhook(entry, bundle)).collect::<Vec<_>>(),
        })
    }

    /// With every default spelled out, so that it equals what the API server stores.
    fn webhook(&self, entry: &Entry, bundle: &str) -> Value {
        let path = format!("/{}/{}", entry.phase.as_str(), entry.name);
        let rules = entry.rules.iter().map(|rule| {
            json!({
                "apiGroups": [rule.group],
                "apiVersions": rule.versions,
                "resources": [rule.resource],
                "operations": rule.operations,
                "scope": "*",
            })
        });
        let mut webhook = json!({
            "name": format!("{}.admitd.dev", entry.name),
            "clientConfig": match self {
                Self::Service { namespace, name, port } => json!({"service": {"namespace": namespace, "name": name, "path": path, "port": port}}),
                Self::Url(base) => json!({"url": format!("{}{path}", base.to_string().trim_end_matches('/'))}),
            },
            "rules": rules.collect::<Vec<_>>(),
            "namespaceSelector": entry.namespace_selector,
            "objectSelector": entry.object_selector,
            "matchPolicy": "Equivalent",
            "failurePolicy": if entry.fail_open { "Ignore" } else { "Fail" },
            "sideEffects": if entry.reserves { "NoneOnDryRun" } else { "None" },
            "timeoutSeconds": 10,
            "admissionReviewVersions": ["v1", "v1beta1"],
        });
        if !bundle.is_empty() {
            webhook["clientConfig"]["caBundle"] = BASE64_STANDARD.encode(bundle).into();
        }
        if !entry.conditions.is_empty() {
            let named = (1..)
                .zip(&entry.conditions)
                .map(|(i, cel)| json!({"name": format!("condition-{i}"), "expression": cel}));
            webhook["matchConditions"] = named.collect();
        }
        if entry.phase == Phase::Mutate {
            webhook["reinvocationPolicy"] = "IfNeeded".into();
        }
        webhook
    }
}

#[derive(Deserialize)]
struct Stored {
    metadata: Meta,
    #[serde(default)]
    webhooks: Vec<Value>,
}

/// Keeps one of the two configurations.
pub struct Registrar {
    pub phase: Phase,
    pub cluster: Cluster,
    pub target: Target,
    pub engine: watch::Receiver<Arc<Engine>>,
    pub leading: watch::Receiver<Option<bool>>,
    pub trust: Arc<CaBundle>,
    pub metrics: Arc<Metrics>,
    /// Set once this replica has nothing left to write.
    pub settled: watch::Sender<bool>,
}

impl Registrar {
    pub async fn run(mut self) {
        let (at, mut bundle) = (Collection::of(&resource(self.phase)), self.trust.bundle.subscribe());
        let mut complaint = None;
        loop {
            let engine = self.engine.borrow_and_update().clone();
            let wanted = self
                .target
                .configuration(&engine, self.phase, &bundle.borrow_and_update());
            let leading = *self.leading.borrow_and_update();
            let outcome = self.pass(&at, wanted, leading).await;
            let wait = async {
                match outcome {
                    Ok(Some(version)) => {
                        complaint = None;
                        self.cluster.changed(&at, NAME, version).await;
                    }
                    Ok(None) => {}
                    Err(error) if error.downcast_ref().is_some_and(ApiError::is_conflict) => {}
                    Err(error) => {
                        if complaint.replace(error.to_string()) != complaint {
                            warn!(
                                configuration = self.phase.as_str(),
                                error = complaint,
                                "cannot register"
                            );
                        }
                        tokio::time::sleep(Duration::from_secs(1)).await;
                    }
                }
            };
            tokio::select! {
                () = wait => {}
                Ok(()) = self.engine.changed() => {}
                Ok(()) = self.leading.changed() => {}
                Ok(()) = bundle.changed() => {}
            }
        }
    }

    /// Returns the version to watch from, or `None` after a write.
    async fn pass(&self, at: &Collection, wanted: Value, leading: Option<bool>) -> Result<Option<u64>> {
        let (text, version) = self.cluster.observe(at, NAME).await?;
        let stored: Option<Stored> = text.as_deref().map(decode).transpose()?;
        let paused = stored
            .as_ref()
            .is_some_and(|stored| stored.metadata.annotation(PAUSED) == Some("true"));
        let mut in_sync = stored
            .as_ref()
            .is_some_and(|stored| wanted["webhooks"].as_array() == Some(&stored.webhooks));
        let bundle = stored.as_ref().and_then(|stored| stored.webhooks.first()).map(|first| {
            let encoded = first["clientConfig"]["caBundle"].as_str().unwrap_or_default();
            String::from_utf8_lossy(&BASE64_STANDARD.decode(encoded).unwrap_or_default()).into()
        });
        self.trust.note_published(self.phase, bundle);
        let label = [("configuration", self.phase.as_str())];
        self.metrics
            .registration_paused
            .get_or_create(&label)
            .set(paused.into());
        self.metrics
            .registration_in_sync
            .get_or_create(&label)
            .set(in_sync.into());

        if leading == Some(true) && !paused && !in_sync {
            let before = stored.as_ref().map(|stored| stored.metadata.resource_version.clone());
            let written = match (&before, &self.target) {
                (Some(version), _) => {
                    let patch = json!({"metadata": {"resourceVersion": version}, "webhooks": wanted["webhooks"]});
                    self.cluster.patch(at, NAME, "", Change::Merge, &patch).await?
                }
                (None, Target::Url(_)) => self.cluster.swap(at, &wanted).await?,
                (None, Target::Service { .. }) => {
                    bail!("there is no {} {NAME}; the install makes it", resource(self.phase).kind)
                }
            };
            // A write that changes nothing means that this API server has defaults that we do not know.
            in_sync = before == Some(decode::<Stored>(&written)?.metadata.resource_version);
            if !in_sync {
                info!(configuration = self.phase.as_str(), "registered");
                self.metrics.registration_writes.get_or_create(&label).inc();
                return Ok(None);
            }
            self.metrics.registration_in_sync.get_or_create(&label).set(1);
        }
        if in_sync || paused || leading == Some(false) {
            self.settled.send_replace(true);
        }
        Ok(Some(version))
    }
}
