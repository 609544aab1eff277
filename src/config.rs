//! Loading the config file.

use std::path::Path;

use admitd_webhooks::config::Config;
use admitd_webhooks::engine::Engine;
use admitd_webhooks::policy::settings::ConfigError;
use anyhow::{Result, bail};
use serde_json::Value;

use crate::check::manifest::{self, Document, Fault};
use crate::controller::{self, Enabled};
use crate::server::serving_api::ServingApi;

/// A config file that has been checked and compiled.
#[derive(Clone)]
pub struct Settings {
    pub config: Config,
    /// The reconcilers that are on.
    pub reconcilers: Enabled,
    /// If it is on.
    pub serving_api: Option<ServingApi>,
}

impl Settings {
    /// Reads `path`; without one, the defaults.
    pub fn load(path: Option<&Path>) -> Result<Self> {
        let mut documents = match path {
            Some(path) => read_documents(path)?,
            None => Vec::new(),
        };
        if let Some(second) = documents.get(1) {
            bail!(second.fault("", "a config file has one document, and a second starts here"));
        }
        let Some(document) = documents.pop() else {
            return Ok(Self::parse(Value::Null)?);
        };
        match Self::parse(document.value.clone()) {
            Ok(settings) => Ok(settings),
            Err(error) => bail!(document.fault(&error.path, error.to_string())),
        }
    }

    pub fn parse(document: Value) -> Result<Self, ConfigError> {
        let config = Config::parse(document)?;
        Ok(Self {
            reconcilers: controller::enabled(&config)?,
            serving_api: ServingApi::parse(config.serving_api.clone())?,
            config,
        })
    }

    pub fn engine(&self, own_namespace: &str) -> Engine {
        Engine::new(self.config.clone(), own_namespace)
    }
}

fn read_documents(path: &Path) -> Result<Vec<Document>, Fault> {
    let mut documents = Vec::new();
    manifest::read_documents(path, &mut |document| documents.push(document));
    documents.into_iter().collect()
}
