//! LLMKube. Its GPUQuota is every system's here, so that lies in `quota`.

pub mod gpu_sharing;
pub mod service;
