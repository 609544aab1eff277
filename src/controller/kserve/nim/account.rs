//! What `nim` watches: Accounts, and the DataScienceCluster.

use admitd_core::k8s::object::{DecodeError, Object};
use admitd_core::k8s::resource::Resource;
use admitd_webhooks::policy::builtin::kserve::nim_account::ACCOUNTS;
use serde::Deserialize;
use serde_json::Value;

use super::status::Status;
use crate::controller::kserve::odh::Named;
use crate::controller::runtime::Watched;

#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Account {
    pub api_key_secret: Named,
    pub model_list_config: Named,
    pub validation_refresh_rate: String,
    pub nim_config_refresh_rate: String,
    #[serde(skip)]
    pub status: Status,
}

impl Watched for Account {
    const RESOURCE: Resource = ACCOUNTS;
    const KEEPS_FINALIZERS: bool = true;

    fn read(object: &Object) -> Result<Self, DecodeError> {
        let status = object.status()?;
        let spec: Self = object.spec()?;
        Ok(Self { status, ..spec })
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
#[derive(Hash)]
pub struct DataScienceCluster {
    components: Value,
}

impl Watched for DataScienceCluster {
    const RESOURCE: Resource = Resource::custom(
        "datasciencecluster.opendatahub.io",
        "datascienceclusters",
        "DataScienceCluster",
        &["v2", "v1"],
    )
    .cluster_scoped();
}

impl DataScienceCluster {
    pub fn is_air_gapped(&self) -> bool {
        self.components["kserve"]["nim"]["airGapped"] == true
    }
}
