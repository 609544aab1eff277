//! The policies that hold workloads to GPUQuotas, and guard the quotas themselves.

pub mod gpu_quota;
pub mod gpu_quota_spec;
