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

impl ResourceName {
    /// The one of `known` that this name is a slip for, unless it is known itself.
    ///
    /// A group has resources that `known` lacks, and `tcproutes` is as real as `tlsroutes`. So only a singular, one
    /// wrong letter, or a version before the group counts as a slip.
    pub fn misspells<'a>(&self, known: &'a [Self]) -> Option<&'a Self> {
        let is_near = |one: &str, other: &str| strsim::damerau_levenshtein(one, other) == 1;
        let stem = self.plural.strip_suffix('y').map(|stem| format!("{stem}i"));
        let plural_of_own = stem.unwrap_or(self.plural.clone()) + "es";
        let without_version = self.group.split_once('.').filter(|(first, _)| is_version(first));
        let is_meant = |other: &&Self| match (other.group == self.group, other.plural == self.plural) {
            (true, _) => {
                is_near(&other.plural, &self.plural)
                    || other.plural == plural_of_own
                    || (other.plural == self.plural.replace('-', ""))
            }
            (false, true) => {
                is_near(&other.group, &self.group) || without_version.is_some_and(|(_, group)| group == other.group)
            }
            (false, false) => false,
        };
        known.iter().find(is_meant).filter(|_| !known.contains(self))
    }
}

/// Whether `text` looks like `v1` or `v1beta1`.
pub fn is_version(text: &str) -> bool {
    text.strip_prefix('v')
        .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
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
