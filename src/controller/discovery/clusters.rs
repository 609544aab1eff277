//! Discovered and managed clusters, and their credential, as the three cluster reconcilers share them.

use admitd_core::k8s::object::{DecodeError, Object};
use admitd_core::k8s::resource::Resource;
use admitd_core::store::Projection;
use admitd_webhooks::policy::builtin::discovery::cluster_import::{DETACHED, Import, Managed, Spec};
use serde::Deserialize;

use crate::controller::runtime::{Content, Item, Watched};

const CLUSTER_ID: &str = "clusterID";
pub const DISCOVERED: Resource = Import::RESOURCE;
/// The label, and the field of `spec`, that says that a discovered cluster is managed.
pub const IS_MANAGED: &str = "isManagedCluster";
/// On a flagged DiscoveredCluster: its ManagedCluster, so that we notice when that has gone, even
/// if it never joined or we were down at the time.
pub const IMPORTED_AS: &str = "admitd.dev/managed-cluster";

#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Discovered {
    #[serde(skip)]
    pub spec: Spec,
    pub is_managed_cluster: bool,
    pub rhocm_cluster_id: String,
    pub api_url: String,
    /// Whether someone has flagged it for import, or given it a label or an annotation.
    #[serde(skip)]
    pub has_user_settings: bool,
}

impl Watched for Discovered {
    const RESOURCE: Resource = DISCOVERED;
    const LABELS: &[&str] = &[IS_MANAGED];
    const ANNOTATIONS: &[&str] = &[DETACHED, IMPORTED_AS];

    fn read(object: &Object) -> Result<Self, DecodeError> {
        let spec: Spec = object.spec()?;
        let meta = &object.meta;
        let has_labels = meta.labels.keys().any(|key| key != IS_MANAGED);
        let has_user_settings = spec.import_as_managed_cluster || has_labels || !meta.annotations.is_empty();
        let rest: Self = object.spec()?;
        Ok(Self {
            spec,
            has_user_settings,
            ..rest
        })
    }
}

/// A ManagedCluster, indexed by the ID that it gets once it has joined.
#[derive(Debug, Default, Deserialize, Hash)]
pub struct ManagedCluster;

impl Watched for ManagedCluster {
    const RESOURCE: Resource = Managed::RESOURCE;
    const METADATA_ONLY: bool = true;
    const LABELS: &[&str] = &[CLUSTER_ID];

    fn terms(cluster: &Item<Self>) -> Vec<&str> {
        cluster.meta.label(CLUSTER_ID).into_iter().collect()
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
    pub fn read(secret: &Content) -> Result<Self, String> {
        let has_account = secret.data.contains_key("client_id") && secret.data.contains_key("client_secret");
        let default_method = if has_account {
            "service-account"
        } else {
            "offline-token"
        };
        match value(secret, "auth_method").unwrap_or(default_method) {
            "service-account" => Ok(Self::ServiceAccount {
                id: required(secret, "client_id")?,
                secret: required(secret, "client_secret")?,
            }),
            "offline-token" => Ok(Self::OfflineToken(required(secret, "ocmAPIToken")?)),
            _ => Err("has an auth_method other than offline-token and service-account".into()),
        }
    }
}

/// A value without its last newline, unless that leaves nothing.
fn value<'a>(secret: &'a Content, key: &str) -> Option<&'a str> {
    let stored = secret.get(key);
    let value = stored.strip_suffix('\n').unwrap_or(stored);
    if value.is_empty() { None } else { Some(value) }
}

fn required(secret: &Content, key: &str) -> Result<String, String> {
    let value = value(secret, key).ok_or_else(|| format!("has no {key}"))?;
    Ok(value.into())
}
