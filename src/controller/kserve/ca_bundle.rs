//! The `ca-bundle` reconciler.

use admitd_webhooks::k8s::core::CONFIG_MAPS;
use admitd_webhooks::k8s::resource::Resource;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::odh::MANAGED;
use crate::controller::Builtin;
use crate::controller::runtime::{Context, Declaration, Derived, Input, Output, Plan, Reconciler, Stop, Unit, Watched};

pub const BUNDLE: &str = "odh-kserve-custom-ca-bundle";
pub const KEY: &str = "cabundle.crt";

const TRUSTED: &str = "odh-trusted-ca-bundle";
const SERVICE_CA: &str = "openshift-service-ca.crt";

/// Joins a namespace's trusted CAs into the one ConfigMap that KServe mounts.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CaBundle {}

impl Builtin for CaBundle {
    const ID: &str = "ca-bundle";
}

#[derive(Default, Deserialize)]
struct Trusted;

impl Watched for Trusted {
    const RESOURCE: Resource = CONFIG_MAPS;
    const METADATA_ONLY: bool = true;
}

#[derive(Default, Deserialize)]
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

    fn plan(&self, Unit { namespace, .. }: &Unit, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
        let trusted = cx.content_of::<Trusted>(namespace, TRUSTED)?;
        let service_ca = cx.content_of::<ServiceCa>(namespace, SERVICE_CA)?;
        let parts = [
            (trusted, "ca-bundle.crt"),
            (trusted, "odh-ca-bundle.crt"),
            (service_ca, "service-ca.crt"),
        ];
        let parts = parts.into_iter().filter_map(|(map, key)| Some(map?.get(key).trim()));
        let bundle = parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n");
        if !bundle.is_empty() {
            plan.want(
                Derived::new(CONFIG_MAPS, namespace, BUNDLE, json!({}))
                    .labels([MANAGED])
                    .data([(KEY, bundle)]),
            );
        }
        Ok(())
    }
}
