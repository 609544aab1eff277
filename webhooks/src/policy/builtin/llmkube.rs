//! LLMKube. Its GPUQuota is every system's here, so that lies in `quota`.

pub mod gpu_sharing;
pub mod service;

use self::gpu_sharing::GpuSharing;
use super::listing::Builtin;
use super::system::{System, UpstreamPath};

/// Spelled out, as that policy imports this module's kind of workload.
const GPU_QUOTA: &str = "gpu-quota";

pub(super) const SYSTEM: System = System {
    upstream_paths: &[UpstreamPath::validating(
        "validate-inference-llmkube-dev-v1alpha1-inferenceservice-quota",
        &[GpuSharing::ID, GPU_QUOTA],
    )],
    probes: &[],
};
