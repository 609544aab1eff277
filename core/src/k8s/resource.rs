//! Names for kinds of objects, and for single objects.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::names::{is_dns_label, is_dns_subdomain};

/// A kind of object that a built-in policy knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resource {
    /// The API group; empty for the core group.
    pub group: &'static str,
    /// The name in URLs and RBAC rules.
    pub plural: &'static str,
    /// The name in manifests.
    pub kind: &'static str,
    /// The versions that we can read, the preferred one first.
    pub versions: &'static [&'static str],
    /// Whether its objects live in namespaces.
    pub namespaced: bool,
    /// Whether a CRD defines it, so that a cluster may lack it.
    pub custom: bool,
}

impl Resource {
    /// A namespaced resource that a CRD defines.
    pub const fn custom(
        group: &'static str,
        plural: &'static str,
        kind: &'static str,
        versions: &'static [&'static str],
    ) -> Self {
        Self {
            group,
            plural,
            kind,
            versions,
            namespaced: true,
            custom: true,
        }
    }

    /// A namespaced `v1` resource that every cluster has.
    pub const fn built_in(group: &'static str, plural: &'static str, kind: &'static str) -> Self {
        Self {
            group,
            plural,
            kind,
            versions: &["v1"],
            namespaced: true,
            custom: false,
        }
    }

    /// The same resource, outside namespaces.
    pub const fn cluster_scoped(mut self) -> Self {
        self.namespaced = false;
        self
    }

    /// Its name, in a form that can stand beside those of users' rules.
    pub fn name(&self) -> ResourceName {
        ResourceName {
            group: self.group.into(),
            plural: self.plural.into(),
        }
    }

    /// The `apiVersion` of the preferred version.
    pub fn api_version(&self) -> String {
        let version = self.versions.first().copied().unwrap_or("v1");
        if self.group.is_empty() {
            version.into()
        } else {
            format!("{}/{version}", self.group)
        }
    }

    /// Whether an object could have this namespace and name. A user's text ends up in a URL, so
    /// only such an object is asked for.
    pub fn could_hold(&self, namespace: &str, name: &str) -> bool {
        is_dns_subdomain(name) && (!self.namespaced || is_dns_label(namespace))
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name().fmt(f)
    }
}

/// Any resource, written `plural.group` (only `plural` in the core group).
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ResourceName {
    /// The API group; empty for the core group.
    pub group: String,
    /// The name in URLs and RBAC rules.
    pub plural: String,
}

impl From<&str> for ResourceName {
    fn from(text: &str) -> Self {
        let (plural, group) = text.split_once('.').unwrap_or((text, ""));
        Self {
            group: group.into(),
            plural: plural.into(),
        }
    }
}

impl fmt::Display for ResourceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.plural)?;
        if self.group.is_empty() {
            Ok(())
        } else {
            write!(f, ".{}", self.group)
        }
    }
}

/// One object among those of its resource.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key {
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    /// `metadata.name`.
    pub name: String,
}

impl Key {
    /// The key of `name` in `namespace`.
    pub fn new(namespace: &str, name: &str) -> Self {
        Self {
            namespace: namespace.into(),
            name: name.into(),
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.namespace.is_empty() {
            write!(f, "{}/", self.namespace)?;
        }
        f.write_str(&self.name)
    }
}
