//! LLMKube. Its GPUQuota is every system's here, so that lies in `quota`.

pub mod gpu_sharing;

use self::gpu_sharing::GpuSharing;
use super::listing::Builtin;
use super::system::{CrdDefault, System, UpstreamPath};

/// Spelled out, as that policy imports this module's kind of workload.
const GPU_QUOTA: &str = "gpu-quota";

pub(super) const SYSTEM: System = System {
    upstream_paths: &[UpstreamPath::validating(
        "validate-inference-llmkube-dev-v1alpha1-inferenceservice-quota",
        &[GpuSharing::ID, GPU_QUOTA],
    )],
    probes: &[],
    crd_defaults: &[
        CrdDefault {
            group: "inference.llmkube.dev",
            kind: "InferenceService",
            parent: &["spec"],
            field: "replicas",
            json: "1",
        },
        CrdDefault {
            group: "inference.llmkube.dev",
            kind: "InferenceService",
            parent: &["spec"],
            field: "priority",
            json: r#""normal""#,
        },
        CrdDefault {
            group: "inference.llmkube.dev",
            kind: "InferenceService",
            parent: &["spec", "resources", "gpuSharing"],
            field: "mode",
            json: r#""exclusive""#,
        },
        CrdDefault {
            group: "inference.llmkube.dev",
            kind: "Model",
            parent: &["spec", "hardware", "gpu"],
            field: "vendor",
            json: r#""nvidia""#,
        },
    ],
};
