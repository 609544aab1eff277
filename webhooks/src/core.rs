//! Kubernetes' own resources, as far as several policies share them.

use serde::Deserialize;

use crate::object::{DecodeError, Labels, Object};
use crate::resource::Resource;
use crate::selector::Selector;
use crate::store::{Projection, Reader, Undecided};

/// Pods.
pub const PODS: Resource = Resource::built_in("", "pods", "Pod");
/// Secrets.
pub const SECRETS: Resource = Resource::built_in("", "secrets", "Secret");
/// ConfigMaps.
pub const CONFIG_MAPS: Resource = Resource::built_in("", "configmaps", "ConfigMap");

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
        conditions.iter().find(|condition| condition.r#type == r#type).map(|condition| condition.status.as_str())
    }

    /// Whether the one of this type is `True`.
    pub fn holds(conditions: &[Self], r#type: &str) -> bool {
        Self::status(conditions, r#type) == Some("True")
    }
}

/// A Namespace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Namespace {
    /// Its labels, always with [`NAME_LABEL`].
    pub labels: Labels,
    /// Its annotations.
    pub annotations: Labels,
}

impl Namespace {
    /// What is known of a namespace that has no object in the view.
    pub fn unlisted(name: &str) -> Self {
        Self { labels: Labels::from([(NAME_LABEL.into(), name.into())]), annotations: Labels::new() }
    }

    /// Whether `selector` selects the namespace `name`.
    pub fn selected(name: &str, selector: &Selector, read: Reader) -> Result<bool, Undecided> {
        Ok(match read.get::<Self>("", name)? {
            Some(namespace) => selector.matches(&namespace.labels),
            None => selector.matches(&Self::unlisted(name).labels),
        })
    }
}

impl Projection for Namespace {
    const RESOURCE: Resource = Resource::built_in("", "namespaces", "Namespace").cluster_scoped();
    const METADATA_ONLY: bool = true;

    fn project(object: &Object) -> Result<Self, DecodeError> {
        let mut labels = object.meta.labels.clone();
        labels.insert(NAME_LABEL.into(), object.meta.name.clone());
        Ok(Self { labels, annotations: object.meta.annotations.clone() })
    }
}
