//! The built-in policies, in a folder for each guarded system.
//!
//! Each is one file, whose struct is its settings, and one line in [`ALL`].

pub mod discovery;
pub mod kinds;
pub mod kserve;
pub mod llmd;
pub mod llmkube;
pub mod quota;
pub mod wandb;

use std::sync::Arc;

use schemars::{JsonSchema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::settings::{ConfigError, decode, schema_with};
use super::{Mode, Policy};

/// Every built-in policy, in the order in which they run.
pub const ALL: &[Listing] = &[
    Listing::of::<kserve::isvc_name::IsvcName>(),
    Listing::of::<kserve::protected_namespaces::ProtectedNamespaces>(),
    Listing::of::<kserve::isvc_canary::IsvcCanary>(),
    Listing::of::<kserve::inference_graph::InferenceGraph>(),
    Listing::of::<kserve::nim_account::NimAccount>(),
    Listing::of::<kserve::ray_tls::RayTls>(),
    Listing::of::<kserve::connections::Connections>(),
    Listing::of::<kserve::hardware_profile::HardwareProfile>(),
    Listing::of::<llmkube::gpu_sharing::GpuSharing>(),
    Listing::of::<quota::gpu_quota::GpuQuota>(),
    Listing::of::<quota::gpu_quota_spec::GpuQuotaSpec>(),
    Listing::of::<discovery::cluster_import::ClusterImport>(),
    Listing::of::<discovery::discovery_config::DiscoveryConfig>(),
    Listing::of::<wandb::wandb_networking::WandbNetworking>(),
    Listing::of::<llmd::inference_server_config::InferenceServerConfig>(),
    Listing::of::<llmd::port_discovery::PortDiscovery>(),
    Listing::of::<llmd::fma_managed_fields::FmaManagedFields>(),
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
        Self {
            id: P::ID,
            build,
            schema: schema_with::<P>,
        }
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
