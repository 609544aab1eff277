//! Kubernetes' own resources, as far as several policies share them.

use serde::Deserialize;

use super::resource::Resource;

/// Pods.
pub const PODS: Resource = Resource::built_in("", "pods", "Pod");
/// Nodes.
pub const NODES: Resource = Resource::built_in("", "nodes", "Node").cluster_scoped();
/// Services.
pub const SERVICES: Resource = Resource::built_in("", "services", "Service");
/// Secrets.
pub const SECRETS: Resource = Resource::built_in("", "secrets", "Secret");
/// ConfigMaps.
pub const CONFIG_MAPS: Resource = Resource::built_in("", "configmaps", "ConfigMap");

/// DRA's claims.
pub const CLAIMS: Resource = dra("resourceclaims", "ResourceClaim");
/// What Kubernetes makes a claim for each Pod from.
pub const CLAIM_TEMPLATES: Resource = dra("resourceclaimtemplates", "ResourceClaimTemplate");
/// The classes of devices that claims ask for.
pub const DEVICE_CLASSES: Resource = dra("deviceclasses", "DeviceClass").cluster_scoped();
/// LimitRanges.
pub const LIMIT_RANGES: Resource = Resource::built_in("", "limitranges", "LimitRange");

/// Kubernetes serves DRA as `v1` from 1.34, and in beta versions from 1.32.
const fn dra(plural: &'static str, kind: &'static str) -> Resource {
    Resource {
        versions: &["v1", "v1beta2", "v1beta1"],
        ..Resource::built_in("resource.k8s.io", plural, kind)
    }
}

/// The label that holds a Namespace's own name.
pub const NAME_LABEL: &str = "kubernetes.io/metadata.name";
/// The annotation in which `kubectl apply` keeps what it last sent.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// An entry of `status.conditions`.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Condition {
    r#type: String,
    status: String,
}

impl Condition {
    /// The status of the one of this type.
    pub fn status<'a>(conditions: &'a [Self], r#type: &str) -> Option<&'a str> {
        let found = conditions.iter().find(|condition| condition.r#type == r#type)?;
        Some(&found.status)
    }

    /// Whether the one of this type is `True`.
    pub fn holds(conditions: &[Self], r#type: &str) -> bool {
        Self::status(conditions, r#type) == Some("True")
    }
}
