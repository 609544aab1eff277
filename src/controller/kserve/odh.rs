//! Open Data Hub's labels and conventions, as several reconcilers share them.

use admitd_core::apis::platform::Platform;
use admitd_core::k8s::object::{DecodeError, Labels, Meta, Object};
use admitd_core::k8s::resource::{Key, Resource};
use admitd_core::store::{Namespace, Projection};
use serde::Deserialize;

pub use crate::controller::runtime::MANAGED_LABEL;
use crate::controller::runtime::{Context, Stop, Watched};

pub const MANAGED: (&str, &str) = (MANAGED_LABEL, "true");
pub const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "odh-model-controller");
pub const SCRAPE_LABEL: &str = "monitoring.opendatahub.io/scrape";
pub const SCRAPE: (&str, &str) = (SCRAPE_LABEL, "true");

pub const SERVICE_ACCOUNTS: Resource = Resource::built_in("", "serviceaccounts", "ServiceAccount");
pub const RBAC: &str = "rbac.authorization.k8s.io";
pub const ROLE_BINDINGS: Resource = Resource::built_in(RBAC, "rolebindings", "RoleBinding");

/// The annotation by which a service asks for KServe's auth proxy.
pub const ENABLE_AUTH: &str = "security.opendatahub.io/enable-auth";

/// The usual three labels of an object that belongs to the platform.
pub fn app_labels<'a>(name: &'a str, component: &'a str, part_of: &'a str) -> [(&'static str, &'a str); 3] {
    [
        ("app.kubernetes.io/name", name),
        ("app.kubernetes.io/component", component),
        ("app.kubernetes.io/part-of", part_of),
    ]
}

/// Whether an annotation has this value, in any letter case.
pub fn is_annotated(meta: &Meta, key: &str, value: &str) -> bool {
    meta.annotation(key)
        .is_some_and(|given| given.eq_ignore_ascii_case(value))
}

/// A reference to an object, whose namespace may be left out.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
#[derive(Hash)]
pub struct Named {
    pub name: String,
    namespace: String,
}

impl Named {
    /// What it names, seen from the namespace `own`.
    pub fn key(&self, own: &str) -> Key {
        let namespace = if self.namespace.is_empty() {
            own
        } else {
            &self.namespace
        };
        Key::new(namespace, &self.name)
    }
}

impl Watched for Platform {
    const RESOURCE: Resource = <Self as Projection>::RESOURCE;
}

#[derive(Debug, Default, Deserialize, Hash)]
pub struct NamespaceMeta {
    /// All of them, since a Gateway may select by any.
    pub labels: Labels,
}

impl Watched for NamespaceMeta {
    const RESOURCE: Resource = Namespace::RESOURCE;
    const METADATA_ONLY: bool = true;

    fn read(object: &Object) -> Result<Self, DecodeError> {
        Ok(Self {
            labels: object.meta.labels.clone(),
        })
    }
}

/// The applications namespace; without one, ours.
pub fn applications_namespace<'a>(cx: &Context<'a>) -> Result<&'a str, Stop> {
    let platforms = cx.list::<Platform>("")?;
    let configured = platforms.into_iter().find_map(|platform| platform.namespace());
    Ok(configured.unwrap_or(cx.own_namespace()))
}
