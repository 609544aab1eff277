//! The settings of the `nim` reconciler.

use std::num::NonZeroU32;
use std::time::Duration;

use admitd_webhooks::config::Config;
use admitd_webhooks::policy::builtin::kserve::nim_account::NimAccount;
use admitd_webhooks::settings::ConfigError;
use schemars::JsonSchema;
use serde::Deserialize;

use super::ngc::Urls;
use crate::controller::runtime::Builtin;

/// Checks each NVIDIA NIM Account's key, and keeps its models, runtime template and pull Secret.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[derive(PartialEq)]
pub struct Nim {
    /// NGC's API. Default: `https://api.ngc.nvidia.com`.
    api_url: String,
    /// NGC's login. Default: `https://authn.nvidia.com`.
    auth_url: String,
    /// NGC's image registry. Default: `https://nvcr.io`.
    registry_url: String,
    /// Call nothing, and need no key. Default: false.
    pub(super) air_gapped: bool,
    /// NIM is not offered: remove what was made. Default: false.
    pub(super) removed: bool,
    /// How often the key and the model list are read. Default: 60.
    poll_seconds: Option<NonZeroU32>,
    #[serde(skip)]
    pub(super) allows_other_namespaces: bool,
}

impl Default for Nim {
    fn default() -> Self {
        Self {
            api_url: "https://api.ngc.nvidia.com".into(),
            auth_url: "https://authn.nvidia.com".into(),
            registry_url: "https://nvcr.io".into(),
            air_gapped: false,
            removed: false,
            poll_seconds: None,
            allows_other_namespaces: false,
        }
    }
}

impl Builtin for Nim {
    const ID: &str = "nim";

    fn prepare(&mut self, config: &Config) -> Result<(), ConfigError> {
        let (_mode, policy) = config.builtin::<NimAccount>();
        self.allows_other_namespaces = policy.allow_cross_namespace_secret;
        Ok(())
    }
}

impl Nim {
    pub(super) fn poll_period(&self) -> Duration {
        let seconds = self.poll_seconds.map_or(60, NonZeroU32::get);
        Duration::from_secs(seconds.into())
    }

    pub(super) fn urls(&self) -> Urls {
        Urls {
            api: self.api_url.trim_end_matches('/').into(),
            auth: self.auth_url.trim_end_matches('/').into(),
            registry: self.registry_url.trim_end_matches('/').into(),
        }
    }
}
