//! The objects that quotas are stored as, in a file for each CRD. `budget` and `month` are parts of several.

pub mod applied_gpu_quota;
pub mod budget;
pub mod cluster_gpu_quota;
pub mod gpu_quota;
pub mod gpu_usage;
pub mod month;
pub mod period;
pub mod token_budget;
