//! What the API server knows about a kind, as far as it can be known without one.

use std::collections::HashMap;

use admitd_webhooks::engine::Engine;
use admitd_webhooks::k8s::json::{get_mut, get_str};
use admitd_webhooks::k8s::resource::Resource;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

/// Kubernetes' own kinds that live outside namespaces.
const CLUSTER_SCOPED: [&str; 22] = [
    "APIService",
    "CSIDriver",
    "CSINode",
    "CertificateSigningRequest",
    "ClusterRole",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
    "DeviceClass",
    "FlowSchema",
    "GatewayClass",
    "IngressClass",
    "MutatingWebhookConfiguration",
    "Namespace",
    "Node",
    "PersistentVolume",
    "PriorityClass",
    "PriorityLevelConfiguration",
    "RuntimeClass",
    "StorageClass",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
    "ValidatingWebhookConfiguration",
];

/// The CRD defaults that bear on the policies: group, kind, the parent, the key, and JSON.
const DEFAULTS: [(&str, &str, &str, &str, &str); 9] = [
    ("inference.llmkube.dev", "InferenceService", "spec", "replicas", "1"),
    (
        "inference.llmkube.dev",
        "InferenceService",
        "spec",
        "priority",
        r#""normal""#,
    ),
    (
        "inference.llmkube.dev",
        "InferenceService",
        "spec.resources.gpuSharing",
        "mode",
        r#""exclusive""#,
    ),
    (
        "inference.llmkube.dev",
        "Model",
        "spec.hardware.gpu",
        "vendor",
        r#""nvidia""#,
    ),
    (
        "dscinitialization.opendatahub.io",
        "DSCInitialization",
        "spec",
        "applicationsNamespace",
        r#""opendatahub""#,
    ),
    (
        "nim.opendatahub.io",
        "Account",
        "spec",
        "validationRefreshRate",
        r#""24h""#,
    ),
    (
        "nim.opendatahub.io",
        "Account",
        "spec",
        "nimConfigRefreshRate",
        r#""24h""#,
    ),
    (
        "discovery.open-cluster-management.io",
        "DiscoveredCluster",
        "spec",
        "importAsManagedCluster",
        "false",
    ),
    (
        "apps.wandb.com",
        "WeightsAndBiases",
        "spec.networking.gatewayAPI.gateway",
        "managed",
        "false",
    ),
];

/// The plural and the scope of kinds, by group and kind.
#[derive(Default)]
pub struct Kinds(HashMap<(String, String), (String, bool)>);

impl Kinds {
    /// The kinds that the built-in policies of `engine` know.
    pub fn of(engine: &Engine) -> Self {
        let mut kinds = Self::default();
        engine.known_resources().for_each(|resource| kinds.add(&resource));
        kinds
    }

    pub fn add(&mut self, resource: &Resource) {
        self.0.insert(
            (resource.group.into(), resource.kind.into()),
            (resource.plural.into(), resource.namespaced),
        );
    }

    /// Takes note of `object` if it is a CRD.
    pub fn learn(&mut self, object: &Value) {
        let spec = |path: &[&str]| get_str(&object["spec"], path).map(String::from);
        if object["kind"] == "CustomResourceDefinition"
            && let [Some(group), Some(kind), Some(plural)] =
                [&["group"][..], &["names", "kind"], &["names", "plural"]].map(spec)
        {
            self.0
                .entry((group, kind))
                .or_insert((plural, object["spec"]["scope"] != "Cluster"));
        }
    }

    /// The plural of a kind and whether it is namespaced. For an unknown one, these are a guess.
    pub fn lookup(&self, group: &str, kind: &str) -> (String, bool) {
        self.0
            .get(&(group.into(), kind.into()))
            .cloned()
            .unwrap_or_else(|| (plural(kind), !CLUSTER_SCOPED.contains(&kind)))
    }

    /// An object with the defaults of its CRD, if we know any.
    pub fn defaulted(group: &str, kind: &str, json: &RawValue) -> Option<Box<RawValue>> {
        let mut defaults = DEFAULTS.iter().filter(|row| (row.0, row.1) == (group, kind)).peekable();
        defaults.peek()?;
        let mut object: Value = serde_json::from_str(json.get()).ok()?;
        for (_, _, parent, key, default) in defaults {
            if let Some(Value::Object(fields)) = get_mut(&mut object, &parent.split('.').collect::<Vec<_>>()) {
                fields
                    .entry(*key)
                    .or_insert_with(|| serde_json::from_str(default).unwrap_or_default());
            }
        }
        to_raw_value(&object).ok()
    }
}

fn plural(kind: &str) -> String {
    let kind = kind.to_lowercase();
    match kind.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'i', 'o', 'u']) => format!("{stem}ies"),
        _ if kind == "endpoints" => kind,
        _ if ["s", "x", "z", "ch", "sh"].iter().any(|end| kind.ends_with(end)) => kind + "es",
        _ => kind + "s",
    }
}
