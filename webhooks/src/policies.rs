//! The built-in policies. Each is one file, whose struct is its settings, and one line in [`ALL`].

pub mod cluster_import;
pub mod connections;
pub mod discovery_config;
pub mod fma_managed_fields;
pub mod gpu_quota;
pub mod gpu_quota_spec;
pub mod gpu_sharing;
pub mod hardware_profile;
pub mod inference_graph;
pub mod inference_server_config;
mod injection;
pub mod isvc_canary;
pub mod isvc_name;
pub mod nim_account;
pub mod port_discovery;
pub mod protected_namespaces;
pub mod ray_tls;
pub mod wandb_networking;

use std::sync::Arc;

use schemars::{JsonSchema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::policy::{Mode, Policy};
use crate::settings::{ConfigError, decode, schema_with};

/// Every built-in policy, in the order in which they run.
pub const ALL: &[Listing] = &[
    Listing::of::<isvc_name::IsvcName>(),
    Listing::of::<protected_namespaces::ProtectedNamespaces>(),
    Listing::of::<isvc_canary::IsvcCanary>(),
    Listing::of::<inference_graph::InferenceGraph>(),
    Listing::of::<nim_account::NimAccount>(),
    Listing::of::<ray_tls::RayTls>(),
    Listing::of::<connections::Connections>(),
    Listing::of::<hardware_profile::HardwareProfile>(),
    Listing::of::<gpu_sharing::GpuSharing>(),
    Listing::of::<gpu_quota::GpuQuota>(),
    Listing::of::<gpu_quota_spec::GpuQuotaSpec>(),
    Listing::of::<cluster_import::ClusterImport>(),
    Listing::of::<discovery_config::DiscoveryConfig>(),
    Listing::of::<wandb_networking::WandbNetworking>(),
    Listing::of::<inference_server_config::InferenceServerConfig>(),
    Listing::of::<port_discovery::PortDiscovery>(),
    Listing::of::<fma_managed_fields::FmaManagedFields>(),
];

/// A policy that ships with admitd. Its doc comment, and those of its fields, are what
/// `admitd print policies` and `admitd print schema` say about it.
pub trait Builtin: Policy + Clone + Default + DeserializeOwned + JsonSchema {
    /// Its name in the config file, in denials and in metrics.
    const ID: &str;

    /// Finds the mistakes in its settings that their types let through.
    fn check(&self) -> Result<(), ConfigError> {
        Ok(())
    }
}

/// A [`Builtin`] as a value.
pub struct Listing {
    /// See [`Builtin::ID`].
    pub id: &'static str,
    build: fn(Value) -> Result<Arc<dyn Policy>, ConfigError>,
    schema: fn(&mut SchemaGenerator, &str, Value) -> Value,
}

impl Listing {
    const fn of<P: Builtin>() -> Self {
        let build = |settings| {
            let policy: P = decode(settings, &["mode"])?;
            policy.check()?;
            Ok(Arc::new(policy) as Arc<dyn Policy>)
        };
        Self { id: P::ID, build, schema: schema_with::<P> }
    }

    /// The policy with these settings.
    pub fn build(&self, settings: Value) -> Result<Arc<dyn Policy>, ConfigError> {
        (self.build)(settings)
    }

    /// The JSON Schema of its settings, `mode` among them.
    pub fn schema(&self, generator: &mut SchemaGenerator) -> Value {
        let mode = generator.subschema_for::<Mode>().to_value();
        (self.schema)(generator, "mode", mode)
    }
}
