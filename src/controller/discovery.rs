//! Open Cluster Management's cluster discovery.

pub mod cluster_discovery;
pub mod cluster_import;
pub mod cluster_status;
mod clusters;
