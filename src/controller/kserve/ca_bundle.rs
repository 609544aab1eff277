//! The `ca-bundle` reconciler.

use admitd_core::k8s::core::CONFIG_MAPS;
use admitd_core::k8s::resource::Resource;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::odh::MANAGED;
use crate::controller::runtime::{
    Builtin, Context, Declaration, Derived, Input, Output, Plan, Reconciler, Stop, Unit, Watched,
};

pub const BUNDLE: &str = "odh-kserve-custom-ca-bundle";
pub const KEY: &str = "cabundle.crt";

const TRUSTED: &str = "odh-trusted-ca-bundle";
const SERVICE_CA: &str = "openshift-service-ca.crt";

/// Joins a namespace's trusted CAs into the one ConfigMap that KServe mounts.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[derive(PartialEq)]
pub struct CaBundle {}

impl Builtin for CaBundle {
    const ID: &str = "ca-bundle";
}

#[derive(Debug, Default, Deserialize, Hash)]
struct Trusted;

impl Watched for Trusted {
    const RESOURCE: Resource = CONFIG_MAPS;
    const METADATA_ONLY: bool = true;
}

#[derive(Debug, Default, Deserialize, Hash)]
struct ServiceCa;

impl Watched for ServiceCa {
    const RESOURCE: Resource = CONFIG_MAPS;
    const METADATA_ONLY: bool = true;
}

impl Reconciler for CaBundle {
    fn declare(&self) -> Declaration {
        Declaration::default()
            .reads(Input::each_namespace::<Trusted>().named(TRUSTED))
            .reads(Input::each_namespace::<ServiceCa>().named(SERVICE_CA))
            .makes(Output::per_namespace(&CONFIG_MAPS))
    }

    fn plan(&self, unit: &Unit, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
        let namespace = &unit.namespace;
        let mut parts = Vec::new();
        if let Some(trusted) = cx.content_of::<Trusted>(namespace, TRUSTED)? {
            parts.push(trusted.get("ca-bundle.crt").trim());
            parts.push(trusted.get("odh-ca-bundle.crt").trim());
        }
        if let Some(service_ca) = cx.content_of::<ServiceCa>(namespace, SERVICE_CA)? {
            parts.push(service_ca.get("service-ca.crt").trim());
        }
        parts.retain(|part| !part.is_empty());
        if !parts.is_empty() {
            let bundle = Derived::new(CONFIG_MAPS, namespace, BUNDLE, json!({}));
            plan.want(bundle.labels([MANAGED]).data([(KEY, parts.join("\n\n"))]));
        }
        Ok(())
    }
}
