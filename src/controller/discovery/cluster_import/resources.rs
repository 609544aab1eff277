//! The hub's resources that an import touches.

use admitd_core::k8s::resource::Resource;
use serde::Deserialize;

use crate::controller::discovery::clusters::ManagedCluster;
use crate::controller::runtime::Watched;
use crate::kube::CRDS;

const CLUSTER: &str = "cluster.open-cluster-management.io";
pub const ADDON: &str = "addon.open-cluster-management.io";
pub const MANAGED_CLUSTERS: Resource = ManagedCluster::RESOURCE;
pub const CLUSTER_SETS: Resource = Resource::built_in(CLUSTER, "managedclustersets", "ManagedClusterSet");
pub const REGISTRATIONS: Resource = Resource::built_in(
    "register.open-cluster-management.io",
    "managedclusters",
    "ManagedCluster",
);
pub const SET_BINDINGS: Resource = Resource::custom(
    CLUSTER,
    "managedclustersetbindings",
    "ManagedClusterSetBinding",
    &["v1beta2"],
);
pub const PLACEMENTS: Resource = Resource::custom(CLUSTER, "placements", "Placement", &["v1beta1"]);
pub const ADDON_CONFIGS: Resource =
    Resource::custom(ADDON, "addondeploymentconfigs", "AddOnDeploymentConfig", &["v1alpha1"]);
pub const ADDONS: Resource = Resource::custom(
    ADDON,
    "clustermanagementaddons",
    "ClusterManagementAddOn",
    &["v1alpha1"],
)
.cluster_scoped();
pub const KLUSTERLET_CONFIGS: Resource = Resource::custom(
    "agent.open-cluster-management.io",
    "klusterletaddonconfigs",
    "KlusterletAddonConfig",
    &["v1"],
);
pub const KLUSTERLET_CRD: &str = "klusterletaddonconfigs.agent.open-cluster-management.io";

#[derive(Debug, Default, Deserialize, Hash)]
pub struct KlusterletCrd;

impl Watched for KlusterletCrd {
    const RESOURCE: Resource = CRDS;
    const METADATA_ONLY: bool = true;
}
