//! How a quota of either kind is named.

use std::fmt;

use super::resource::Key;

/// A ClusterGPUQuota or a GPUQuota. It displays as `research` or as `ops/ml`, and ClusterGPUQuotas sort first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum QuotaId {
    /// A ClusterGPUQuota, by its name.
    Cluster(String),
    /// A GPUQuota.
    Namespaced(Key),
}

impl QuotaId {
    /// The quota whose object has `key`.
    pub fn of(key: &Key) -> Self {
        match key.namespace.as_str() {
            "" => Self::Cluster(key.name.clone()),
            _ => Self::Namespaced(key.clone()),
        }
    }

    /// The quota that displays as `text`.
    pub fn parse(text: &str) -> Self {
        let (namespace, name) = text.split_once('/').unwrap_or(("", text));
        Self::of(&Key::new(namespace, name))
    }

    pub fn is_cluster(&self) -> bool {
        matches!(self, Self::Cluster(_))
    }

    /// The namespace of its object, which for a ClusterGPUQuota is empty.
    pub fn namespace(&self) -> &str {
        match self {
            Self::Cluster(_) => "",
            Self::Namespaced(key) => &key.namespace,
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Cluster(name) | Self::Namespaced(Key { name, .. }) => name,
        }
    }
}

impl fmt::Display for QuotaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cluster(name) => name.fmt(f),
            Self::Namespaced(key) => key.fmt(f),
        }
    }
}
