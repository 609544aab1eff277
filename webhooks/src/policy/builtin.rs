//! The built-in policies, in a folder for each guarded system.
//!
//! Each is one file, whose struct is its settings, and one line in [`ALL`].

pub mod discovery;

pub mod kserve;
mod listing;
pub mod llmd;
pub mod llmkube;
pub mod quota;
mod system;
pub mod wandb;

pub use self::listing::{Builtin, Listing};
use self::system::{CrdDefault, Probe, System, UpstreamPath};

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
    Listing::of::<quota::gpu_quota::GpuQuotaPolicy>(),
    Listing::of::<quota::gpu_quota_spec::GpuQuotaSpecPolicy>(),
    Listing::of::<discovery::cluster_import::ClusterImport>(),
    Listing::of::<discovery::discovery_config::DiscoveryConfig>(),
    Listing::of::<wandb::wandb_networking::WandbNetworking>(),
    Listing::of::<llmd::inference_server_config::InferenceServerConfig>(),
    Listing::of::<llmd::port_discovery::PortDiscovery>(),
    Listing::of::<llmd::fma_managed_fields::FmaManagedFields>(),
];

/// Every system that has upstream paths, probes or CRD defaults.
const SYSTEMS: &[System] = &[kserve::SYSTEM, llmkube::SYSTEM, wandb::SYSTEM, discovery::SYSTEM];

/// The webhook paths of the operators that admitd replaces.
pub(crate) fn upstream_paths() -> impl Iterator<Item = &'static UpstreamPath> {
    SYSTEMS.iter().flat_map(|system| system.upstream_paths)
}

/// The operators' requests that nothing may judge.
pub(crate) fn probes() -> impl Iterator<Item = &'static Probe> {
    SYSTEMS.iter().flat_map(|system| system.probes)
}

/// What the CRD of a kind fills in.
pub fn crd_defaults(group: &str, kind: &str) -> impl Iterator<Item = &'static CrdDefault> {
    let defaults = SYSTEMS.iter().flat_map(|system| system.crd_defaults);
    defaults.filter(move |default| default.group == group && default.kind == kind)
}
