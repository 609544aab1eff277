//! The `storage-config` reconciler.

use std::collections::BTreeMap;

use admitd_core::k8s::core::{CONFIG_MAPS, SECRETS};
use admitd_core::k8s::resource::Resource;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::ca_bundle;
use super::odh::MANAGED;
use crate::controller::runtime::{
    Builtin, Content, Context, Declaration, Derived, Input, Output, Plan, Reconciler, Stop, Unit, Watched,
};

const NAME: &str = "storage-config";

/// Collects a namespace's data connections into the Secret that KServe's storage initializer reads.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[derive(PartialEq)]
pub struct StorageConfig {}

impl Builtin for StorageConfig {
    const ID: &str = "storage-config";
}

#[derive(Debug, Default, Deserialize, Hash)]
struct Connection;

impl Watched for Connection {
    const RESOURCE: Resource = SECRETS;
    const METADATA_ONLY: bool = true;
}

#[derive(Debug, Default, Deserialize, Hash)]
struct Bundle;

impl Watched for Bundle {
    const RESOURCE: Resource = CONFIG_MAPS;
    const METADATA_ONLY: bool = true;
}

impl Reconciler for StorageConfig {
    fn declare(&self) -> Declaration {
        Declaration::default()
            .reads(
                Input::each_namespace::<Connection>()
                    .labelled("opendatahub.io/managed=true,opendatahub.io/dashboard=true"),
            )
            .reads(Input::of::<Bundle>().named(ca_bundle::BUNDLE))
            .makes(Output::per_namespace(&SECRETS).named(NAME))
    }

    fn plan(&self, unit: &Unit, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
        let namespace = &unit.namespace;
        let bundle = cx.content_of::<Bundle>(namespace, ca_bundle::BUNDLE)?;
        let has_bundle = bundle.is_some_and(|bundle| !bundle.get(ca_bundle::KEY).is_empty());
        let mut entries = BTreeMap::new();
        for connection in cx.list::<Connection>(namespace)? {
            let name = &connection.meta.name;
            if let Some(secret) = cx.content(SECRETS, namespace, name)? {
                entries.insert(name, entry(secret, has_bundle));
            }
        }
        if !entries.is_empty() {
            let secret = Derived::new(SECRETS, namespace, NAME, json!({"type": "Opaque"}));
            plan.want(secret.labels([MANAGED]).data(entries));
        }
        Ok(())
    }
}

fn entry(secret: &Content, has_bundle: bool) -> String {
    let connection_type = secret.meta.annotation("opendatahub.io/connection-type");
    let mut fields = BTreeMap::from([
        ("type", connection_type.unwrap_or_default()),
        ("access_key_id", secret.get("AWS_ACCESS_KEY_ID")),
        ("secret_access_key", secret.get("AWS_SECRET_ACCESS_KEY")),
        ("endpoint_url", secret.get("AWS_S3_ENDPOINT")),
        ("bucket", secret.get("AWS_S3_BUCKET")),
        ("region", secret.get("AWS_DEFAULT_REGION")),
    ]);
    if has_bundle && secret.get("AWS_S3_ENDPOINT").starts_with("https://") {
        fields.insert("cabundle_configmap", ca_bundle::BUNDLE);
    }
    json!(fields).to_string()
}
