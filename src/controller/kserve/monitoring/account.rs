//! The ServiceAccount that is kept in each namespace with a service.

use admitd_core::k8s::object::{DecodeError, Object};
use admitd_core::k8s::resource::Resource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::isvc::{Isvc, LIVE};
use crate::controller::kserve::odh::SERVICE_ACCOUNTS;
use crate::controller::runtime::{Context, Derived, Plan, Stop, Watched};
use crate::kube::Change;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(inline)]
#[derive(PartialEq)]
pub(super) struct Account {
    /// Its name.
    name: String,
    /// The names of its image pull Secrets.
    #[serde(default)]
    image_pull_secrets: Vec<PullSecret>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a Secret's name")]
#[schemars(inline)]
#[derive(PartialEq)]
enum PullSecret {
    Name(String),
    Reference { name: String },
}

/// One of our ServiceAccounts.
#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ServiceAccount {
    image_pull_secrets: Vec<LocalObjectReference>,
}

#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
#[serde(default)]
struct LocalObjectReference {
    name: String,
}

impl Watched for ServiceAccount {
    const RESOURCE: Resource = SERVICE_ACCOUNTS;

    fn read(object: &Object) -> Result<Self, DecodeError> {
        object.decode()
    }
}

impl Account {
    /// `imagePullSecrets` is an atomic list to which OpenShift adds an entry, so it is never applied.
    pub fn plan(&self, namespace: &str, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
        let Some(stored) = cx.get::<ServiceAccount>(namespace, &self.name)? else {
            plan.want(Derived::new(SERVICE_ACCOUNTS, namespace, &self.name, json!({})));
            return Ok(());
        };
        // An apply would empty the list of an account on which an older release has applied it.
        plan.keep(SERVICE_ACCOUNTS, namespace, &self.name);

        let mut secrets = stored.image_pull_secrets.clone();
        for PullSecret::Name(name) | PullSecret::Reference { name } in &self.image_pull_secrets {
            let secret = LocalObjectReference { name: name.clone() };
            if !secrets.contains(&secret) {
                secrets.push(secret);
            }
        }
        if secrets != stored.image_pull_secrets {
            plan.edit(stored, "", Change::Merge, json!({"imagePullSecrets": secrets}));
        }
        Ok(())
    }

    /// Whether it is still in a namespace whose last service is being deleted.
    pub fn is_left_over(&self, namespace: &str, cx: &Context) -> Result<bool, Stop> {
        let exists = cx.live::<ServiceAccount>(namespace, &self.name)?.is_some();
        Ok(exists && cx.indexed::<Isvc>(LIVE, Some(namespace))?.is_empty())
    }
}
