//! What the replica that holds the Lease does. The config calls all of it `reconcilers`.
//!
//! A new task implements [`task::LeaderTask`], and gets a line in [`ALL`]. Its settings, its schema and its RBAC follow.
//! One that keeps objects for other objects is a `Reconciler` in `controller/`, which makes it a task too.

mod gpu_activity;
mod gpu_preemption;
mod gpu_usage;
mod listing;
mod quota_gates;
mod quota_status;
mod reconciler;
mod task;

use std::collections::BTreeMap;

use admitd_core::k8s::json::child_path;
use admitd_webhooks::config::Config;
use admitd_webhooks::settings::ConfigError;
use schemars::SchemaGenerator;
use serde_json::Value;

pub use self::listing::{Enabled, Listing};
pub use self::task::{OnByDefault, Term};
use crate::controller::{discovery, kserve, llmd, wandb};
use crate::quota::activity::Activity;
use crate::quota::gates::Gates;
use crate::quota::meter::MeterSettings;
use crate::quota::preemption::Preemption;
use crate::quota::status::QuotaStatus;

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
    Listing::of::<Gates>(),
    Listing::of::<Preemption>(),
    Listing::of::<QuotaStatus>(),
    Listing::of::<MeterSettings>(),
    Listing::of::<Activity>(),
];

/// The tasks that `config` turns on. Settings are checked even where a task is off.
pub fn enabled(config: &Config) -> Result<Enabled, ConfigError> {
    let known = || ALL.iter().map(|listing| listing.id);
    if let Some(id) = config.reconcilers.keys().find(|id| !known().any(|known| known == *id)) {
        return Err(ConfigError::unknown(
            &child_path("reconcilers", id),
            "reconciler",
            id,
            known(),
        ));
    }
    let mut tasks = Vec::new();
    for listing in ALL {
        let locate = |error: ConfigError| error.below(&child_path("reconcilers", listing.id));
        tasks.extend(listing.if_enabled(config).map_err(locate)?);
    }
    Ok(Enabled { tasks })
}

/// The JSON Schema of each task's settings.
pub fn schemas(generator: &mut SchemaGenerator) -> BTreeMap<&'static str, Value> {
    ALL.iter()
        .map(|listing| (listing.id, listing.schema(generator)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_reconciler_watches_a_source_twice() {
        let config = Config::parse(Value::Null).unwrap();
        for listing in ALL {
            let declaration = listing.build(Value::Null, &config).unwrap().declaration();
            let sources = declaration.map(|declaration| declaration.sources()).unwrap_or_default();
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
