//! The `gateway-auth` reconciler. It has a unit for each Gateway, and one for each namespace's routes.

mod envoy;
mod rules;

use std::collections::BTreeMap;

use admitd_webhooks::apis::kserve::LLMS;
use admitd_webhooks::k8s::object::Meta;
use admitd_webhooks::k8s::resource::Resource;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use self::envoy::{Authorino, Kuadrant};
use super::gateways::{GROUP, Gateway, Routing, child, ingress_setting, routes_of};
use super::odh::{BY, ENABLE_AUTH, Llm, MANAGED, NamespaceMeta, app_labels, is_annotated};
use crate::controller::Builtin;
use crate::controller::runtime::{
    Context, Declaration, Derived, Input, Item, Output, Plan, Reconciler, Stop, Unit, Watched,
};

const AUTH_POLICIES: Resource = Resource::custom("kuadrant.io", "authpolicies", "AuthPolicy", &["v1"]);
const ENVOY_FILTERS: Resource = Resource::custom("networking.istio.io", "envoyfilters", "EnvoyFilter", &["v1alpha3"]);

/// Has Kuadrant check each caller of a Gateway that serves LLMInferenceServices.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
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

#[derive(Default, Deserialize)]
struct HttpRoute;

impl Watched for HttpRoute {
    const RESOURCE: Resource = Resource::custom(GROUP, "httproutes", "HTTPRoute", &["v1"]);
    const METADATA_ONLY: bool = true;
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Authentication {
    service_account_issuer: String,
}

impl Watched for Authentication {
    const RESOURCE: Resource =
        Resource::custom("config.openshift.io", "authentications", "Authentication", &["v1"]).cluster_scoped();
}

/// On a Gateway this opts out, and on one of our objects it makes that the user's.
fn is_unmanaged(meta: &Meta) -> bool {
    meta.label(MANAGED.0)
        .or(meta.annotation(MANAGED.0))
        .is_some_and(|value| value.eq_ignore_ascii_case("false"))
}

fn make(resource: Resource, namespace: &str, name: &str, app: &str, spec: Value) -> Derived {
    Derived::new(resource, namespace, name, json!({"spec": spec}))
        .labels([BY])
        .labels(app_labels(app, "llminferenceservice-policies", "llminferenceservice"))
        .released_when(is_unmanaged)
}

fn target(kind: &str, name: &str) -> Value {
    json!({"group": GROUP, "kind": kind, "name": name})
}

impl Reconciler for GatewayAuth {
    fn declare(&self) -> Declaration {
        let unit_of = |made: &Meta| match made
            .owner_references
            .iter()
            .find(|owner| owner.kind == Gateway::RESOURCE.kind)
        {
            _ if is_unmanaged(made) => None,
            Some(gateway) => Some(Unit::object(&made.namespace, &gateway.name).in_part(Gateway::PART)),
            // One of a Gateway that has lost its owner goes this way too, and is then made anew.
            None => Some(Unit::namespace(&made.namespace)),
        };
        Gateway::declare(Declaration::default(), |service| {
            Some(Unit::namespace(&service.meta.namespace))
        })
        .reads(Input::of::<NamespaceMeta>())
        .reads(Input::of::<HttpRoute>())
        .reads(Input::of::<Authentication>().named("cluster"))
        .reads(Input::of::<Kuadrant>())
        .reads(Input::of::<Authorino>())
        .makes(Output::new(&AUTH_POLICIES, unit_of))
        .makes(Output::new(&ENVOY_FILTERS, unit_of))
        .owned_by(LLMS)
    }

    fn plan(&self, Unit { part, namespace, name }: &Unit, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
        if *part != Gateway::PART {
            return plan_routes(namespace, cx, plan);
        }
        let Some(gateway) = cx.live::<Gateway>(namespace, name)? else {
            return Ok(());
        };
        let meta = &gateway.meta;
        let is_opted_out = is_unmanaged(meta)
            || meta
                .owner_references
                .iter()
                .any(|owner| owner.controller && owner.kind == "GatewayConfig");
        let bootstraps = is_annotated(meta, "security.opendatahub.io/authorino-tls-bootstrap", "true");
        if !bootstraps && (is_opted_out || !Gateway::is_referenced(gateway, cx)?) {
            return Ok(());
        }
        let make = |resource, suffix, spec| {
            make(
                resource,
                namespace,
                &child(name, suffix),
                "llminferenceservice-auth",
                spec,
            )
            .owned_by(gateway.reference())
        };
        if !is_opted_out {
            let header = ingress_setting("modelBasedRoutingHeaderName", cx)?;
            let objective = meta.annotation("inference.opendatahub.io/objective-expression");
            let rules = rules::authenticated(&self.audiences(cx)?, objective, header.as_deref());
            plan.want(make(
                AUTH_POLICIES,
                "-authn",
                json!({"targetRef": target("Gateway", name), "rules": rules}),
            ));
        }
        if let Some(patch) = envoy::tls_patch(&self.kuadrant_namespace, cx)? {
            plan.want(make(
                ENVOY_FILTERS,
                "-authn-ssl",
                json!({"targetRefs": [target("Gateway", name)], "priority": -1, "configPatches": [patch]}),
            ));
        }
        Ok(())
    }
}

impl GatewayAuth {
    fn audiences(&self, cx: &Context) -> Result<Vec<String>, Stop> {
        if !self.audiences.is_empty() {
            return Ok(self.audiences.clone());
        }
        let issuer = cx
            .get::<Authentication>("", "cluster")?
            .map(|cluster| cluster.service_account_issuer.as_str());
        Ok(vec![
            issuer
                .filter(|issuer| !issuer.is_empty())
                .unwrap_or("https://kubernetes.default.svc")
                .into(),
        ])
    }
}

/// Opens a route to anyone, but only if every service behind it asks for that.
fn plan_routes(namespace: &str, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
    type Users<'a> = Vec<&'a Item<Llm<Routing>>>;

    let is_public = |service: &&Item<Llm<Routing>>| is_annotated(&service.meta, ENABLE_AUTH, "false");
    let services = cx.partition::<Llm<Routing>>(Some(namespace))?;
    let mut unreadable = services.unreadable;
    let mut routes: BTreeMap<String, Users> = BTreeMap::new();
    let mut groups: BTreeMap<&str, Users> = BTreeMap::new();
    for service in services.readable.into_iter().filter(|service| service.is_live()) {
        match routes_of(service, cx) {
            Ok(names) => names
                .into_iter()
                .for_each(|route| routes.entry(route).or_default().push(service)),
            Err(Stop::Failed(_)) => unreadable.push(service.reference()),
            Err(fetch) => return Err(fetch),
        }
        if let Some(group) = service.meta.label("serving.kserve.io/routing-group") {
            groups.entry(group).or_default().push(service);
        }
    }
    // An unreadable service may be behind any route: it neither opens one nor closes one.
    let knows_all_users = unreadable.is_empty();
    for service in unreadable {
        let message = "admitd cannot read this service or its configs, so it opens no more routes in the namespace";
        plan.warn(service, "Unreadable", message);
        plan.keep_the_rest();
    }
    for (route, users) in routes {
        let name = child(&route, "-authn");
        if !users.iter().all(is_public) {
            plan.delete(AUTH_POLICIES, namespace, &name);
        } else if let Some(first) = users.first()
            && knows_all_users
            && cx.get::<HttpRoute>(namespace, &route)?.is_some()
        {
            let spec = json!({"targetRef": target("HTTPRoute", &route), "rules": rules::anonymous()});
            plan.want(make(AUTH_POLICIES, namespace, &name, &first.meta.name, spec).owned_by(first.reference()));
        }
    }
    for (group, members) in groups
        .into_iter()
        .filter(|(_, all)| all.iter().any(is_public) && !all.iter().all(is_public))
    {
        for member in members {
            plan.warn(
                member.reference(),
                "AuthPostureMismatch",
                format!("only some services of the routing group {group} have auth"),
            );
        }
    }
    Ok(())
}
