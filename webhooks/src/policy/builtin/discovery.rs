//! Open Cluster Management's cluster discovery.

pub mod cluster_import;
pub mod discovery_config;
