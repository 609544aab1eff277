//! The AuthPolicies that open the HTTPRoutes of services without auth.

use std::collections::BTreeMap;

use admitd_core::k8s::resource::Resource;
use serde::Deserialize;
use serde_json::json;

use super::objects::{AUTH_POLICIES, policy_object, target_ref};
use super::rules;
use crate::controller::kserve::gateways::{GROUP, Routing, child, routes_of};
use crate::controller::kserve::llm::{Llm, ROUTING_GROUP};
use crate::controller::kserve::odh::{ENABLE_AUTH, is_annotated};
use crate::controller::runtime::{Context, Item, Plan, Stop, Watched};

type Service = Item<Llm<Routing>>;

#[derive(Debug, Default, Deserialize, Hash)]
pub struct HttpRoute;

impl Watched for HttpRoute {
    const RESOURCE: Resource = Resource::custom(GROUP, "httproutes", "HTTPRoute", &["v1"]);
    const METADATA_ONLY: bool = true;
}

fn is_public(service: &Service) -> bool {
    is_annotated(&service.meta, ENABLE_AUTH, "false")
}

/// Opens a route to anyone, but only if every service behind it asks for that.
pub fn plan(namespace: &str, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
    let partition = cx.partition::<Llm<Routing>>(Some(namespace))?;
    let mut unreadable = partition.unreadable;
    let mut services = partition.readable;
    services.retain(|service| service.is_live());

    let mut by_route: BTreeMap<String, Vec<&Service>> = BTreeMap::new();
    for &service in &services {
        match routes_of(service, cx) {
            Ok(routes) => {
                for route in routes {
                    by_route.entry(route).or_default().push(service);
                }
            }
            Err(Stop::Failed(_)) => unreadable.push(service.reference()),
            Err(fetch) => return Err(fetch),
        }
    }

    // An unreadable service may be behind any route: it neither opens one nor closes one.
    let knows_all_backends = unreadable.is_empty();
    for service in unreadable {
        let message = "admitd cannot read this service or its configs, so it opens no more routes in the namespace";
        plan.warn(service, "Unreadable", message);
        plan.keep_the_rest();
    }
    for (route, backends) in by_route {
        let name = child(&route, "-authn");
        if !backends.iter().all(|service| is_public(service)) {
            plan.delete(AUTH_POLICIES, namespace, &name);
        } else if let Some(owner) = backends.first()
            && knows_all_backends
            && cx.get::<HttpRoute>(namespace, &route)?.is_some()
        {
            let spec = json!({"targetRef": target_ref("HTTPRoute", &route), "rules": rules::anonymous()});
            let policy = policy_object(AUTH_POLICIES, namespace, &name, &owner.meta.name, spec);
            plan.want(policy.owned_by(owner.reference()));
        }
    }
    warn_of_mixed_groups(&services, plan);
    Ok(())
}

fn warn_of_mixed_groups(services: &[&Service], plan: &mut Plan) {
    let mut groups: BTreeMap<&str, Vec<&Service>> = BTreeMap::new();
    for &service in services {
        if let Some(group) = service.meta.label(ROUTING_GROUP) {
            groups.entry(group).or_default().push(service);
        }
    }
    for (group, members) in groups {
        let public = members.iter().filter(|member| is_public(member)).count();
        if public == 0 || public == members.len() {
            continue;
        }
        for member in members {
            let message = format!("only some services of the routing group {group} have auth");
            plan.warn(member.reference(), "AuthPostureMismatch", message);
        }
    }
}
