//! The reconcilers. Each is one file, whose struct is its settings, and one line in [`ALL`].

mod ca_bundle;
mod cluster_discovery;
mod cluster_import;
mod cluster_status;
mod clusters;
mod conditions;
mod connection_accounts;
mod gateway_auth;
mod gateways;
mod keda_auth;
mod model_registry;
mod monitoring;
mod nim;
mod odh;
mod port_discovery;
mod ray_tls;
mod routes;
mod storage_config;
mod wandb;
mod wandb_ingress;
mod wandb_services;

use std::collections::BTreeMap;
use std::sync::Arc;

use admitd_webhooks::config::Config;
use admitd_webhooks::json::child_path;
use admitd_webhooks::policies::gpu_quota::GpuQuota;
use admitd_webhooks::policy::Mode;
use admitd_webhooks::settings::{ConfigError, decode, schema_with, take};
use schemars::{JsonSchema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub use gateways::Gateway;

use crate::quota_status::{self, QuotaStatus};
use crate::reconcile::Reconciler;

pub const ALL: &[Listing] = &[
    Listing::of::<ray_tls::RayTls>(),
    Listing::of::<connection_accounts::ConnectionAccounts>(),
    Listing::of::<port_discovery::PortDiscovery>(),
    Listing::of::<ca_bundle::CaBundle>(),
    Listing::of::<storage_config::StorageConfig>(),
    Listing::of::<routes::Routes>(),
    Listing::of::<monitoring::Monitoring>(),
    Listing::of::<keda_auth::KedaAuth>(),
    Listing::of::<gateway_auth::GatewayAuth>(),
    Listing::of::<nim::Nim>(),
    Listing::of::<model_registry::ModelRegistry>(),
    Listing::of::<cluster_status::ClusterStatus>(),
    Listing::of::<cluster_import::ClusterImport>(),
    Listing::of::<cluster_discovery::ClusterDiscovery>(),
    Listing::of::<wandb_ingress::WandbIngress>(),
    Listing::of::<wandb_services::WandbServices>(),
];

/// A reconciler that ships with admitd. Its doc comments are what `admitd print schema` says.
pub trait Builtin: Reconciler + DeserializeOwned + JsonSchema {
    const ID: &str;
    /// The policy that it follows: unless the config says otherwise, it runs when that is enforced.
    /// Without one it is off, since an installed operator may write the same objects.
    const FOLLOWS: Option<&str> = None;

    /// Checks its settings, and takes what it needs from those of the policies.
    fn prepare(&mut self, _config: &Config) -> Result<(), ConfigError> {
        Ok(())
    }
}

type Built = Result<Arc<dyn Reconciler>, ConfigError>;

/// A [`Builtin`] as a value.
pub struct Listing {
    pub id: &'static str,
    pub follows: Option<&'static str>,
    build: fn(Value, &Config) -> Built,
    schema: fn(&mut SchemaGenerator, &str, Value) -> Value,
}

impl Listing {
    const fn of<R: Builtin>() -> Self {
        let build = |settings, config: &Config| {
            let mut reconciler: R = decode(settings, &["enabled"])?;
            reconciler.prepare(config)?;
            Ok(Arc::new(reconciler) as Arc<dyn Reconciler>)
        };
        Self { id: R::ID, follows: R::FOLLOWS, build, schema: schema_with::<R> }
    }

    pub fn build(&self, settings: Value, config: &Config) -> Built {
        (self.build)(settings, config)
    }
}

#[derive(Clone, Debug)]
pub struct Running {
    pub id: &'static str,
    pub reconciler: Arc<dyn Reconciler>,
}

/// The reconcilers that are on.
#[derive(Clone, Default)]
pub struct Enabled {
    pub running: Vec<Running>,
    pub quota_status: Option<QuotaStatus>,
}

pub fn enabled(config: &Config) -> Result<Enabled, ConfigError> {
    let ids = ALL.iter().map(|listing| listing.id).chain([quota_status::ID]);
    if let Some(id) = config.reconcilers.keys().find(|given| !ids.clone().any(|id| id == *given)) {
        return Err(ConfigError::unknown(&child_path("reconcilers", id), "reconciler", id, ids));
    }
    let mut running = Vec::new();
    for listing in ALL {
        let follows =
            config.policies.iter().any(|policy| Some(&*policy.id) == listing.follows && policy.mode == Mode::Enforce);
        let reconciler = if_enabled(config, listing.id, follows, |settings| listing.build(settings, config))?;
        running.extend(reconciler.map(|reconciler| Running { id: listing.id, reconciler }));
    }
    let follows = config.builtin::<GpuQuota>().0 != Mode::Off;
    Ok(Enabled { running, quota_status: if_enabled(config, quota_status::ID, follows, |s| decode(s, &["enabled"]))? })
}

/// Settings are checked even where the reconciler is off.
fn if_enabled<T>(
    config: &Config,
    id: &str,
    by_default: bool,
    build: impl FnOnce(Value) -> Result<T, ConfigError>,
) -> Result<Option<T>, ConfigError> {
    let mut settings = config.reconcilers.get(id).cloned().unwrap_or_default();
    let built = take(&mut settings, "enabled").and_then(|on| Ok(on.unwrap_or(by_default).then_some(build(settings)?)));
    built.map_err(|error| error.below(&child_path("reconcilers", id)))
}

/// The JSON Schema of each reconciler's settings.
pub fn schemas(generator: &mut SchemaGenerator) -> BTreeMap<&'static str, Value> {
    let switch =
        |default: &str| json!({"type": "boolean", "description": format!("Whether it runs. Default: {default}.")});
    let status = schema_with::<QuotaStatus>(generator, "enabled", switch("unless gpu-quota is off"));
    let of = |listing: &Listing| {
        let default = listing.follows.map_or("false".into(), |policy| format!("when {policy} is enforced"));
        (listing.id, (listing.schema)(generator, "enabled", switch(&default)))
    };
    ALL.iter().map(of).chain([(quota_status::ID, status)]).collect()
}
