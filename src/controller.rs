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
use schemars::SchemaGenerator;
use serde_json::{Value, json};

use self::runtime::{Builtin, Reconciler};
use crate::quota::meter::{self, GpuUsage};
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
        Self {
            id: R::ID,
            follows: R::FOLLOWS,
            build: build::<R>,
            schema: schema_with::<R>,
        }
    }

    pub fn build(&self, settings: Value, config: &Config) -> Built {
        (self.build)(settings, config)
    }

    fn is_on_by_default(&self, config: &Config) -> bool {
        let Some(followed) = self.follows else {
            return false;
        };
        config
            .policies
            .iter()
            .any(|policy| &*policy.id == followed && policy.mode == Mode::Enforce)
    }
}

fn build<R: Builtin>(settings: Value, config: &Config) -> Built {
    let mut reconciler: R = decode(settings, &["enabled"])?;
    reconciler.prepare(config)?;
    Ok(Arc::new(reconciler))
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
    pub gpu_usage: Option<GpuUsage>,
}

impl Enabled {
    /// Whether the view must keep GPU usage for them, even if the policy is off.
    pub fn need_usage(&self) -> bool {
        self.quota_status.is_some() || self.gpu_usage.is_some()
    }
}

pub fn enabled(config: &Config) -> Result<Enabled, ConfigError> {
    check_ids(config)?;
    let mut running = Vec::new();
    for listing in ALL {
        let id = listing.id;
        let by_default = listing.is_on_by_default(config);
        if let Some(reconciler) = if_enabled(config, id, by_default, |settings| listing.build(settings, config))? {
            running.push(Running { id, reconciler });
        }
    }
    let (quota_mode, policy) = config.builtin::<GpuQuota>();
    let by_default = quota_mode != Mode::Off;
    let quota_status = if_enabled(config, status::ID, by_default, |settings| {
        decode(settings, &["enabled"])
    })?;
    let counts_pods = policy.charge_settings().meter_sources().is_some();
    let gpu_usage = if_enabled(config, meter::ID, by_default && counts_pods, |settings| {
        decode::<GpuUsage>(settings, &["enabled"])?.prepared(&policy)
    })?;
    if gpu_usage.is_some() && !counts_pods {
        let cause = r#"it meters Pods, which are not counted; set policies.gpu-quota.workloads to ["*"]"#;
        return Err(ConfigError::new("enabled", cause).below(&child_path("reconcilers", meter::ID)));
    }
    Ok(Enabled {
        running,
        quota_status,
        gpu_usage,
    })
}

fn check_ids(config: &Config) -> Result<(), ConfigError> {
    let mut known: Vec<&str> = ALL.iter().map(|listing| listing.id).collect();
    known.extend([status::ID, meter::ID]);
    for id in config.reconcilers.keys() {
        if !known.contains(&id.as_str()) {
            let path = child_path("reconcilers", id);
            return Err(ConfigError::unknown(&path, "reconciler", id, known));
        }
    }
    Ok(())
}

/// Settings are checked even where the reconciler is off.
fn if_enabled<T>(
    config: &Config,
    id: &str,
    by_default: bool,
    build: impl FnOnce(Value) -> Result<T, ConfigError>,
) -> Result<Option<T>, ConfigError> {
    let locate = |error: ConfigError| error.below(&child_path("reconcilers", id));
    let mut settings = config.reconcilers.get(id).cloned().unwrap_or_default();
    let is_on = take(&mut settings, "enabled").map_err(locate)?.unwrap_or(by_default);
    let built = build(settings).map_err(locate)?;
    if is_on { Ok(Some(built)) } else { Ok(None) }
}

/// The JSON Schema of each reconciler's settings.
pub fn schemas(generator: &mut SchemaGenerator) -> BTreeMap<&'static str, Value> {
    let quota_status = schema_with::<QuotaStatus>(generator, "enabled", enabled_schema("unless gpu-quota is off"));
    let gpu_usage = schema_with::<GpuUsage>(generator, "enabled", enabled_schema("when gpu-quota counts Pods"));
    let mut schemas = BTreeMap::from([(status::ID, quota_status), (meter::ID, gpu_usage)]);
    for listing in ALL {
        let enabled = match listing.follows {
            Some(policy) => enabled_schema(&format!("when {policy} is enforced")),
            None => enabled_schema("false"),
        };
        schemas.insert(listing.id, (listing.schema)(generator, "enabled", enabled));
    }
    schemas
}

fn enabled_schema(default: &str) -> Value {
    json!({"type": "boolean", "description": format!("Whether it runs. Default: {default}.")})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_reconciler_watches_a_source_twice() {
        let config = Config::parse(Value::Null).unwrap();
        for listing in ALL {
            let sources = listing.build(Value::Null, &config).unwrap().declare().sources();
            for (index, source) in sources.iter().enumerate() {
                assert!(
                    !sources[..index].contains(source),
                    "{} watches {source:?} twice",
                    listing.id
                );
            }
        }
    }
}
