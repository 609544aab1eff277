//! Discovered and managed clusters, and their credential, as the three cluster reconcilers share them.

use admitd_webhooks::k8s::object::{DecodeError, Object};
use admitd_webhooks::k8s::resource::Resource;
use admitd_webhooks::policy::builtin::discovery::cluster_import::{Import, Managed, Spec};
use admitd_webhooks::view::Projection;
use serde::Deserialize;

use crate::controller::runtime::{Content, Item, Watched};

pub const DISCOVERED: Resource = Import::RESOURCE;
/// The label, and the field of `spec`, that says that a discovered cluster is managed.
pub const IS_MANAGED: &str = "isManagedCluster";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Discovered {
    #[serde(skip)]
    pub spec: Spec,
    pub is_managed_cluster: bool,
    pub rhocm_cluster_id: String,
}

impl Watched for Discovered {
    const RESOURCE: Resource = DISCOVERED;

    fn read(object: &Object) -> Result<Self, DecodeError> {
        Ok(Self {
            spec: object.spec()?,
            ..object.spec()?
        })
    }
}

/// A ManagedCluster, indexed by the ID that it gets once it has joined.
#[derive(Default, Deserialize)]
pub struct ManagedCluster;

impl Watched for ManagedCluster {
    const RESOURCE: Resource = Managed::RESOURCE;
    const METADATA_ONLY: bool = true;

    fn terms(cluster: &Item<Self>) -> Vec<&str> {
        cluster.meta.label("clusterID").into_iter().collect()
    }
}

/// What logs in to the OpenShift Cluster Manager. It has no `Debug`, so it cannot end up in a log.
#[derive(Clone)]
pub enum Credential {
    OfflineToken(String),
    ServiceAccount { id: String, secret: String },
}

impl Credential {
    /// The error completes "the Secret …", and quotes nothing from it.
    pub fn read(secret: Option<&Content>) -> Result<Self, String> {
        let secret = secret.ok_or("does not exist")?;
        let value = |key| secret.get(key).strip_suffix('\n').unwrap_or(secret.get(key));
        let needed = |key| {
            Some(value(key).to_owned())
                .filter(|value| !value.is_empty())
                .ok_or(format!("has no {key}"))
        };
        let has_account = ["client_id", "client_secret"]
            .iter()
            .all(|key| secret.data.contains_key(*key));
        match (value("auth_method"), has_account) {
            ("service-account", _) | ("", true) => Ok(Self::ServiceAccount {
                id: needed("client_id")?,
                secret: needed("client_secret")?,
            }),
            ("offline-token" | "", _) => needed("ocmAPIToken").map(Self::OfflineToken),
            _ => Err("has an auth_method other than offline-token and service-account".into()),
        }
    }
}
