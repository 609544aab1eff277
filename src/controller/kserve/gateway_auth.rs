//! The `gateway-auth` reconciler. It has a unit for each Gateway, and one for each namespace's routes.

mod envoy;
mod objects;
mod routes;
mod rules;

use admitd_core::apis::kserve::LLMS;
use admitd_core::k8s::object::Meta;
use admitd_core::k8s::resource::Resource;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use self::envoy::{Authorino, Kuadrant};
use self::objects::{AUTH_POLICIES, ENVOY_FILTERS, is_unmanaged, policy_object, target_ref};
use self::routes::HttpRoute;
use super::gateways::{Gateway, OBJECTIVE, TLS_BOOTSTRAP, child, ingress_setting};
use super::odh::{NamespaceMeta, is_annotated};
use crate::controller::runtime::{
    Builtin, Context, Declaration, Derived, Input, Item, Output, Plan, Reconciler, Stop, Unit, Watched,
};

const DEFAULT_ISSUER: &str = "https://kubernetes.default.svc";

/// Has Kuadrant check each caller of a Gateway that serves LLMInferenceServices.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[derive(PartialEq)]
pub struct GatewayAuth {
    /// Where to look first for Kuadrant. Default: kuadrant-system.
    kuadrant_namespace: String,
    /// The audiences of callers' tokens. Default: the cluster's ServiceAccount issuer.
    audiences: Vec<String>,
}

impl Default for GatewayAuth {
    fn default() -> Self {
        Self {
            kuadrant_namespace: "kuadrant-system".into(),
            audiences: Vec::new(),
        }
    }
}

impl Builtin for GatewayAuth {
    const ID: &str = "gateway-auth";
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[derive(Hash)]
struct Authentication {
    service_account_issuer: String,
}

impl Watched for Authentication {
    const RESOURCE: Resource =
        Resource::custom("config.openshift.io", "authentications", "Authentication", &["v1"]).cluster_scoped();
}

fn unit_of(made: &Meta) -> Option<Unit> {
    if is_unmanaged(made) {
        return None;
    }
    let mut owners = made.owner_references.iter();
    match owners.find(|owner| owner.kind == Gateway::RESOURCE.kind) {
        Some(gateway) => Some(Unit::object(&made.namespace, &gateway.name).in_part(Gateway::PART)),
        // One of a Gateway that has lost its owner goes this way too, and is then made anew.
        None => Some(Unit::namespace(&made.namespace)),
    }
}

impl Reconciler for GatewayAuth {
    fn declare(&self) -> Declaration {
        let declaration = Gateway::declare(Declaration::default(), |service| {
            Some(Unit::namespace(&service.meta.namespace))
        });
        declaration
            .reads(Input::of::<NamespaceMeta>())
            .reads(Input::of::<HttpRoute>())
            .reads(Input::of::<Authentication>().named("cluster"))
            .reads(Input::of::<Kuadrant>())
            .reads(Input::of::<Authorino>())
            .makes(Output::new(&AUTH_POLICIES, unit_of))
            .makes(Output::new(&ENVOY_FILTERS, unit_of))
            .owned_by(LLMS)
    }

    fn plan(&self, unit: &Unit, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
        if unit.part != Gateway::PART {
            return routes::plan(&unit.namespace, cx, plan);
        }
        let Some(gateway) = cx.live::<Gateway>(&unit.namespace, &unit.name)? else {
            return Ok(());
        };
        let is_opted_out = is_opted_out(&gateway.meta);
        let bootstraps_tls = is_annotated(&gateway.meta, TLS_BOOTSTRAP, "true");
        let is_wanted = bootstraps_tls || (!is_opted_out && Gateway::is_referenced(gateway, cx)?);
        if !is_wanted {
            return Ok(());
        }

        let target = target_ref("Gateway", &unit.name);
        if !is_opted_out {
            let header = ingress_setting("modelBasedRoutingHeaderName", cx)?;
            let objective = gateway.meta.annotation(OBJECTIVE);
            let rules = rules::authenticated(&self.audiences(cx)?, objective, header.as_deref());
            let spec = json!({"targetRef": target, "rules": rules});
            plan.want(gateway_object(gateway, AUTH_POLICIES, "-authn", spec));
        }
        if let Some(patch) = envoy::tls_patch(&self.kuadrant_namespace, cx)? {
            let spec = json!({"targetRefs": [target], "priority": -1, "configPatches": [patch]});
            plan.want(gateway_object(gateway, ENVOY_FILTERS, "-authn-ssl", spec));
        }
        Ok(())
    }
}

impl GatewayAuth {
    fn audiences(&self, cx: &Context) -> Result<Vec<String>, Stop> {
        if !self.audiences.is_empty() {
            return Ok(self.audiences.clone());
        }
        if let Some(cluster) = cx.get::<Authentication>("", "cluster")?
            && !cluster.service_account_issuer.is_empty()
        {
            return Ok(vec![cluster.service_account_issuer.clone()]);
        }
        Ok(vec![DEFAULT_ISSUER.into()])
    }
}

fn is_opted_out(gateway: &Meta) -> bool {
    let mut owners = gateway.owner_references.iter();
    is_unmanaged(gateway) || owners.any(|owner| owner.controller && owner.kind == "GatewayConfig")
}

fn gateway_object(gateway: &Item<Gateway>, resource: Resource, suffix: &str, spec: Value) -> Derived {
    let name = child(&gateway.meta.name, suffix);
    let object = policy_object(
        resource,
        &gateway.meta.namespace,
        &name,
        "llminferenceservice-auth",
        spec,
    );
    object.owned_by(gateway.reference())
}
