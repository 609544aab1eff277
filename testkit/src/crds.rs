//! Small stand-ins for the operators' CRDs: the right names and subresources, and any fields.

use serde_json::{Value, json};

pub use crate::objects::{self, plural};
use crate::{Api, wait_until};

/// The CRDs that a control plane starts with.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Crds {
    None,
    /// Those that admitd ships.
    Ours,
    /// Also the operators'.
    All,
}

/// Each as `apiVersion kind`, and `cluster` if it lives outside namespaces.
const ALL: &str = "
    serving.kserve.io/v1beta1 InferenceService
    serving.kserve.io/v1alpha2 LLMInferenceService
    serving.kserve.io/v1alpha2 LLMInferenceServiceConfig
    serving.kserve.io/v1alpha1 InferenceGraph
    serving.kserve.io/v1alpha1 ServingRuntime
    serving.kserve.io/v1alpha1 ClusterServingRuntime cluster
    dscinitialization.opendatahub.io/v2 DSCInitialization cluster
    infrastructure.opendatahub.io/v1 HardwareProfile
    nim.opendatahub.io/v1 Account
    inference.llmkube.dev/v1alpha1 InferenceService
    inference.llmkube.dev/v1alpha1 Model
    finops.infercost.ai/v1alpha1 TokenBudget
    discovery.open-cluster-management.io/v1 DiscoveredCluster
    discovery.open-cluster-management.io/v1 DiscoveryConfig
    cluster.open-cluster-management.io/v1 ManagedCluster cluster
    apps.wandb.com/v2 WeightsAndBiases
    apps.wandb.com/v2 Application
    fma.llm-d.ai/v1alpha1 InferenceServerConfig
    inference.networking.k8s.io/v1 InferencePool
    route.openshift.io/v1 Route
    monitoring.coreos.com/v1 ServiceMonitor
    monitoring.coreos.com/v1 PodMonitor
    keda.sh/v1alpha1 TriggerAuthentication
    cluster.open-cluster-management.io/v1beta2 ManagedClusterSetBinding
    cluster.open-cluster-management.io/v1beta1 Placement
    addon.open-cluster-management.io/v1alpha1 AddOnDeploymentConfig
    addon.open-cluster-management.io/v1alpha1 ClusterManagementAddOn cluster
    agent.open-cluster-management.io/v1 KlusterletAddonConfig
    gateway.networking.k8s.io/v1 Gateway
    gateway.networking.k8s.io/v1 HTTPRoute
    kuadrant.io/v1 AuthPolicy
    networking.istio.io/v1alpha3 EnvoyFilter";

/// The stand-in for one kind.
pub fn crd(api_version: &str, kind: &str, cluster_scoped: bool) -> Value {
    let (group, version) = api_version.split_once('/').unwrap();
    let mut subresources = json!({"status": {}});
    if (group == "inference.llmkube.dev" && kind == "InferenceService") || kind == "LeaderWorkerSet" {
        subresources["scale"] = json!({"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"});
    }
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{}.{group}", plural(kind)), "annotations": {"api-approved.kubernetes.io": "unapproved, for tests"}},
        "spec": {
            "group": group,
            "scope": if cluster_scoped { "Cluster" } else { "Namespaced" },
            "names": {"kind": kind, "plural": plural(kind)},
            "versions": [{
                "name": version,
                "served": true,
                "storage": true,
                "subresources": subresources,
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
            }],
        },
    })
}

/// All stand-ins. The GPUQuota CRD is not among them: tests use the one that admitd ships.
pub fn all() -> Vec<Value> {
    let mut crds = Vec::new();
    for line in ALL.trim().lines() {
        let words: Vec<&str> = line.split_whitespace().collect();
        crds.push(crd(words[0], words[1], words.contains(&"cluster")));
    }
    crds
}

/// The stand-in of this name.
pub fn named(name: &str) -> Value {
    all().into_iter().find(|crd| crd["metadata"]["name"] == name).unwrap()
}

pub(crate) fn group(crd: &Value) -> &str {
    crd["spec"]["group"].as_str().unwrap()
}

/// The URL path of all its objects.
pub(crate) fn collection(crd: &Value) -> String {
    let spec = &crd["spec"];
    let versions = spec["versions"].as_array().unwrap();
    let stored = versions.iter().find(|version| version["storage"] == true).unwrap();
    let version = stored["name"].as_str().unwrap();
    let plural = spec["names"]["plural"].as_str().unwrap();
    format!("/apis/{}/{version}/{plural}", group(crd))
}

pub(crate) fn await_served(api: &Api, crd: &Value) {
    let path = collection(crd);
    wait_until(&path, || api.read(&path).is_ok());
}

pub(crate) fn stored(api: &Api) -> Vec<Value> {
    api.list(&objects::named(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "",
        "",
    ))
}

/// Waits until each CRD that is stored is served, and returns them.
pub(crate) fn await_stored(api: &Api) -> Vec<Value> {
    let all = stored(api);
    for crd in &all {
        await_served(api, crd);
    }
    all
}
