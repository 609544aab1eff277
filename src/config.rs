//! Loading the config: from a file, from the chart's values, or from the install in a cluster.

mod values;

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use admitd_core::k8s::core::CONFIG_MAPS;
use admitd_core::k8s::selector::Selector;
use admitd_core::store::Projection;
use admitd_quota::ledger::expiry::OtherWebhooks;
use admitd_webhooks::config::Config;
use admitd_webhooks::engine::Engine;
use admitd_webhooks::settings::ConfigError;
use anyhow::{Context, Result, bail};
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use k8s_openapi::api::core::v1::ConfigMap;
use serde::Deserialize;
use serde_json::Value;

use crate::kube::{Cluster, Collection};
use crate::leader::{self, Enabled};
use crate::manifest::{self, Document};
use crate::server::registration::NAME;
use crate::server::serving_api::ServingApi;

/// Where the chart puts the config in its ConfigMap.
const KEY: &str = "config.yaml";

/// A config file that has been checked and compiled.
#[derive(Clone)]
pub struct Settings {
    pub config: Config,
    /// The reconcilers that are on.
    pub reconcilers: Enabled,
    /// If it is on.
    pub serving_api: Option<ServingApi>,

    /// What all this was made from.
    pub document: Arc<Value>,
}

impl Settings {
    /// Reads `path`; without one, the defaults.
    pub fn load(path: Option<&Path>) -> Result<Self> {
        Self::of(path.map(manifest::strict_documents).transpose()?.unwrap_or_default())
    }

    /// Without a `path`, that of the server in `namespace`. It says on standard error which it has taken.
    pub async fn load_for(cluster: Option<&Cluster>, path: Option<&Path>, namespace: &str) -> Result<Self> {
        let Some(cluster) = cluster.filter(|_| path.is_none()) else {
            return Self::load(path);
        };
        let name = format!("ConfigMap {namespace}/{NAME}");
        let stored = cluster
            .get_as::<ConfigMap>(&Collection::of(&CONFIG_MAPS).within(namespace), NAME)
            .await;
        let stored =
            stored.with_context(|| format!("cannot read the server's config from {name}; pass it with --config"))?;
        if let Some(text) = stored.and_then(|stored| stored.data?.remove(KEY)) {
            let _ = writeln!(std::io::stderr(), "note: using the server's config, from {name}");
            return Self::of(manifest::strict_documents_in(&name, &text)?);
        }
        if let Some(other) = namespace_of_server(cluster).await.filter(|other| other != namespace) {
            bail!("there is no {name}, since admitd runs in {other}; name that namespace, or pass --config");
        }
        let _ = writeln!(
            std::io::stderr(),
            "note: using the default config; the server's would be in {name}, but there is none"
        );
        Self::load(None)
    }

    fn of(mut documents: Vec<Document>) -> Result<Self> {
        if let Some(second) = documents.get(1) {
            bail!(second.fault("", "a config file has one document, and a second starts here"));
        }
        let Some(document) = documents.pop() else {
            return Ok(Self::parse(Value::Null)?);
        };
        let parsed = match values::key_of_values(&document.value) {
            Some(key) => values::check(&document.value, key)
                .and_then(|()| Self::parse(values::config_of(&document.value)).map_err(|error| error.below("config"))),
            None => Self::parse(document.value.clone()),
        };
        Ok(parsed.map_err(|error| document.fault(&error.path, error.to_string()))?)
    }

    pub fn parse(document: Value) -> Result<Self, ConfigError> {
        let config = Config::parse(document.clone())?;
        Ok(Self {
            reconcilers: leader::enabled(&config)?,
            serving_api: ServingApi::parse(config.serving_api.clone())?,
            config,
            document: Arc::new(document),
        })
    }

    /// The selectors of the modes, rules and exceptions.
    pub fn namespace_selectors(&self) -> Vec<Selector> {
        let mut selectors = Vec::new();
        let mut pending = vec![&*self.document];
        while let Some(value) = pending.pop() {
            selectors.extend(
                value
                    .get("namespaceSelector")
                    .and_then(|own| Selector::deserialize(own).ok()),
            );
            pending.extend(value.as_array().into_iter().flatten());
            pending.extend(value.as_object().into_iter().flat_map(|fields| fields.values()));
        }
        selectors
    }

    pub fn engine(&self, own_namespace: &str) -> Engine {
        Engine::new(self.config.clone(), own_namespace)
    }
}

/// The namespace of the Service that the API server calls, if admitd is registered and we may see that.
async fn namespace_of_server(cluster: &Cluster) -> Option<String> {
    let all = Collection::of(&OtherWebhooks::RESOURCE);
    let registered: ValidatingWebhookConfiguration = cluster.get_as(&all, NAME).await.ok()??;
    Some(registered.webhooks?.pop()?.client_config.service?.namespace)
}
