//! The reconcilers, in a folder for each guarded system, and the `runtime` that they all run on.
//!
//! Each is one file, whose struct is its settings, and one line in [`ALL`].

mod discovery;
pub mod kserve;
mod llmd;
pub mod runtime;
mod wandb;

use std::collections::BTreeMap;
use std::sync::Arc;

use admitd_webhooks::config::Config;
use admitd_webhooks::k8s::json::child_path;
use admitd_webhooks::policy::Mode;
use admitd_webhooks::policy::builtin::quota::gpu_quota::GpuQuota;
use admitd_webhooks::policy::settings::{ConfigError, decode, schema_with, take};
use schemars::{JsonSchema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub use kserve::gateways::Gateway;

use self::runtime::Reconciler;
use crate::quota::status::{self, QuotaStatus};

pub const ALL: &[Listing] = &[
    Listing::of::<kserve::ray_tls::RayTls>(),
    Listing::of::<kserve::connection_accounts::ConnectionAccounts>(),
    Listing::of::<llmd::port_discovery::PortDiscovery>(),
    Listing::of::<kserve::ca_bundle::CaBundle>(),
    Listing::of::<kserve::storage_config::StorageConfig>(),
    Listing::of::<kserve::routes::Routes>(),
    Listing::of::<kserve::monitoring::Monitoring>(),
    Listing::of::<kserve::keda_auth::KedaAuth>(),
    Listing::of::<kserve::gateway_auth::GatewayAuth>(),
    Listing::of::<kserve::nim::Nim>(),
    Listing::of::<kserve::model_registry::ModelRegistry>(),
    Listing::of::<discovery::cluster_status::ClusterStatus>(),
    Listing::of::<discovery::cluster_import::ClusterImport>(),
    Listing::of::<discovery::cluster_discovery::ClusterDiscovery>(),
    Listing::of::<wandb::ingress::WandbIngress>(),
    Listing::of::<wandb::services::WandbServices>(),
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
        Self {
            id: R::ID,
            follows: R::FOLLOWS,
            build,
            schema: schema_with::<R>,
        }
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
    let ids = ALL.iter().map(|listing| listing.id).chain([status::ID]);
    if let Some(id) = config
        .reconcilers
        .keys()
        .find(|given| !ids.clone().any(|id| id == *given))
    {
        return Err(ConfigError::unknown(
            &child_path("reconcilers", id),
            "reconciler",
            id,
            ids,
        ));
    }
    let mut running = Vec::new();
    for listing in ALL {
        let follows = config
            .policies
            .iter()
            .any(|policy| Some(&*policy.id) == listing.follows && policy.mode == Mode::Enforce);
        let reconciler = if_enabled(config, listing.id, follows, |settings| listing.build(settings, config))?;
        running.extend(reconciler.map(|reconciler| Running {
            id: listing.id,
            reconciler,
        }));
    }
    let follows = config.builtin::<GpuQuota>().0 != Mode::Off;
    Ok(Enabled {
        running,
        quota_status: if_enabled(config, status::ID, follows, |s| decode(s, &["enabled"]))?,
    })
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
        let default = listing
            .follows
            .map_or("false".into(), |policy| format!("when {policy} is enforced"));
        (listing.id, (listing.schema)(generator, "enabled", switch(&default)))
    };
    ALL.iter().map(of).chain([(status::ID, status)]).collect()
}
