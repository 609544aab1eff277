//! What a task of the leader implements, and what it is given.

use std::sync::Arc;

use admitd_webhooks::config::Config;
use admitd_webhooks::policy::Mode;
use admitd_webhooks::policy::builtin::quota::gpu_quota::GpuQuotaPolicy;
use admitd_webhooks::settings::ConfigError;
use anyhow::Result;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use crate::controller::runtime::{Declaration, Environment};
use crate::kube::permission::Permission;
use crate::live::LiveView;
use crate::quota::meter::{MonthToDate, Observer};

/// Work that only the leader does. `Self` is its settings, whose doc comments are what `admitd print schema` says.
/// The task restarts when they change.
pub trait LeaderTask: DeserializeOwned + JsonSchema + PartialEq + Send + Sync + 'static {
    /// Its key under `reconcilers` in the config.
    const ID: &str;
    const ON_BY_DEFAULT: OnByDefault;
    /// Whether the view must keep GPU usage for it, even if `gpu-quota` is off.
    const NEEDS_USAGE: bool = false;

    /// What the task keeps when its settings change.
    type Memory: Default;

    /// Checks its settings, and takes what it needs from those of the policies.
    fn prepare(&mut self, _config: &Config, _is_on: bool) -> Result<(), ConfigError> {
        Ok(())
    }

    fn permissions(&self) -> Vec<Permission>;

    /// The objects and finalizers that it makes, for `admitd cleanup`.
    fn declaration(&self) -> Option<Declaration> {
        None
    }

    /// Runs until it is dropped. An error ends the process.
    async fn run(self: Arc<Self>, term: &Term, memory: &mut Self::Memory) -> Result<()>;

    /// Stores what only this leader knows, as it resigns.
    async fn hand_over(_memory: &mut Self::Memory) {}
}

/// What the tasks share while this replica leads.
pub struct Term {
    pub environment: Environment,
    pub live: Arc<LiveView>,
    /// The meter sets it, and the AppliedGPUQuotas show it.
    pub month_to_date: Arc<Mutex<MonthToDate>>,
    /// The Pods that this replica has seen, also before it led.
    pub observer: Arc<Mutex<Observer>>,
    /// Cancelled when the leader starts to resign.
    pub resigning: CancellationToken,
}

/// When a task runs although the config does not say so.
#[derive(Clone, Copy)]
pub enum OnByDefault {
    Never,
    Always,
    /// When the policy of this id is enforced.
    WhenEnforced(&'static str),
    WhenQuotasAreOn,
    WhenPodsAreCounted,
}

impl OnByDefault {
    pub fn is_met_by(self, config: &Config) -> bool {
        let (quota_mode, quota) = config.builtin::<GpuQuotaPolicy>();
        match self {
            Self::Never => false,
            Self::Always => true,
            Self::WhenEnforced(id) => config
                .policies
                .iter()
                .any(|policy| *policy.id == *id && policy.mode == Mode::Enforce),
            Self::WhenQuotasAreOn => quota_mode != Mode::Off,
            Self::WhenPodsAreCounted => quota_mode != Mode::Off && quota.counted_kinds().counts_pods(),
        }
    }

    /// The default of `enabled`, in the words of the schema.
    pub fn describe(self) -> String {
        match self {
            Self::Never => "false".into(),
            Self::Always => "true".into(),
            Self::WhenEnforced(policy) => format!("when {policy} is enforced"),
            Self::WhenQuotasAreOn => "unless gpu-quota is off".into(),
            Self::WhenPodsAreCounted => "when gpu-quota counts Pods".into(),
        }
    }
}
