//! Open Cluster Management's cluster discovery.

pub mod cluster_import;
pub mod discovery_config;

use super::system::{CrdDefault, System, UpstreamPath};

pub(super) const SYSTEM: System = System {
    upstream_paths: &[UpstreamPath::validating_with_all(
        "validate-discovery-open-cluster-management-io-v1-discoveredcluster",
    )],
    probes: &[],
    crd_defaults: &[CrdDefault {
        group: "discovery.open-cluster-management.io",
        kind: "DiscoveredCluster",
        parent: &["spec"],
        field: "importAsManagedCluster",
        json: "false",
    }],
};
