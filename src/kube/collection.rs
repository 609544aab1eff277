//! Naming sets of objects.

use admitd_core::k8s::resource::{Resource, ResourceName};
use admitd_core::store::Source;

pub const CRDS: Resource = Resource::built_in(
    "apiextensions.k8s.io",
    "customresourcedefinitions",
    "CustomResourceDefinition",
)
.cluster_scoped();

/// The objects of one resource, or some of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Collection {
    group: String,
    version: String,
    plural: String,
    namespace: String,
    labels: String,
    fields: String,
    pub(super) metadata_only: bool,
}

impl Collection {
    /// All objects of `resource`, in its preferred version.
    pub fn of(resource: &Resource) -> Self {
        Self::named(&resource.name()).version(resource.versions.first().unwrap_or(&"v1"))
    }

    /// All objects of a resource whose version is still to be set.
    pub fn named(name: &ResourceName) -> Self {
        Self {
            group: name.group.clone(),
            plural: name.plural.clone(),
            ..Self::default()
        }
    }

    /// All that feeds `source`.
    pub fn feeding(source: &Source) -> Self {
        let all = Self {
            metadata_only: source.metadata_only,
            ..Self::of(source.resource)
        };
        match source.only_named {
            Some(name) => all.only(name),
            None => all,
        }
    }

    pub fn version(self, version: &str) -> Self {
        Self {
            version: version.into(),
            ..self
        }
    }

    /// Only those of one namespace; of all if it is empty.
    pub fn within(self, namespace: &str) -> Self {
        Self {
            namespace: namespace.into(),
            ..self
        }
    }

    pub fn labelled(self, selector: &str) -> Self {
        Self {
            labels: selector.into(),
            ..self
        }
    }

    pub fn with_fields(self, selector: &str) -> Self {
        Self {
            fields: selector.into(),
            ..self
        }
    }

    pub fn only(self, name: &str) -> Self {
        self.with_fields(&format!("metadata.name={name}"))
    }

    pub fn metadata(self) -> Self {
        Self {
            metadata_only: true,
            ..self
        }
    }

    pub(super) fn request(&self) -> kube::core::Request {
        let Self {
            group,
            version,
            plural,
            namespace,
            ..
        } = self;
        let root = if group.is_empty() {
            "/api".into()
        } else {
            format!("/apis/{group}")
        };
        let scope = if namespace.is_empty() {
            String::new()
        } else {
            format!("/namespaces/{namespace}")
        };
        kube::core::Request::new(format!("{root}/{version}{scope}/{plural}"))
    }

    pub(super) fn label_selector(&self) -> Option<String> {
        Some(self.labels.clone()).filter(|selector| !selector.is_empty())
    }

    pub(super) fn field_selector(&self) -> Option<String> {
        Some(self.fields.clone()).filter(|selector| !selector.is_empty())
    }
}
