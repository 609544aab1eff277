//! Where Open Data Hub is installed.

use serde::Deserialize;

use crate::k8s::object::{DecodeError, Object};
use crate::k8s::resource::Resource;
use crate::store::size::size_of;
use crate::store::{Projection, Reader, Undecided};

/// Open Data Hub's DSCInitialization, which names the namespace of the platform's own parts.
#[derive(Debug, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[derive(Hash)]
pub struct Platform {
    applications_namespace: String,
}

impl Default for Platform {
    fn default() -> Self {
        Self {
            applications_namespace: "opendatahub".into(),
        }
    }
}

impl Platform {
    /// Its applications namespace, if it has one.
    pub fn namespace(&self) -> Option<&str> {
        match self.applications_namespace.as_str() {
            "" => None,
            namespace => Some(namespace),
        }
    }

    /// The applications namespace of each DSCInitialization. A cluster has one or none.
    pub fn namespaces<'a>(read: Reader<'a>) -> Result<impl Iterator<Item = &'a str>, Undecided> {
        let platforms = read.list::<Self>("")?;
        Ok(platforms.into_iter().filter_map(|(_, platform)| platform.namespace()))
    }
}

impl Projection for Platform {
    const RESOURCE: Resource = Resource::custom(
        "dscinitialization.opendatahub.io",
        "dscinitializations",
        "DSCInitialization",
        &["v2", "v1"],
    )
    .cluster_scoped();
    const PUBLIC: bool = true;

    fn project(object: &Object) -> Result<Self, DecodeError> {
        object.spec()
    }

    fn size(&self) -> usize {
        size_of(self)
    }
}
