//! The `routes` reconciler.

use admitd_webhooks::apis::kserve::{ISVC_LABEL, ISVCS, predictor_service};
use admitd_webhooks::k8s::resource::Resource;
use admitd_webhooks::policy::builtin::kserve::isvc_canary::MAX_CANARIES;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::odh::{ENABLE_AUTH, SERVICES, is_annotated};
use crate::controller::Builtin;
use crate::controller::runtime::{
    Context, Declaration, Derived, Input, Item, Output, Plan, Reconciler, Stop, Unit, Watched,
};

const ROUTES: Resource = Resource::custom("route.openshift.io", "routes", "Route", &["v1"]);
const TIMEOUT: &str = "haproxy.router.openshift.io/timeout";

/// Gives each exposed KServe InferenceService an OpenShift Route.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Routes {
    /// The TLS termination of services with auth on. Default: reencrypt.
    auth_termination: Termination,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
enum Termination {
    #[default]
    Reencrypt,
    Passthrough,
}

impl Builtin for Routes {
    const ID: &str = "routes";
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Isvc {
    predictor: Component,
    transformer: Option<Component>,
    explainer: Option<Component>,
    canary: Vec<Canary>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Component {
    name: String,
    timeout: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Canary {
    predictor: Component,
    traffic_percent: u32,
}

impl Watched for Isvc {
    const RESOURCE: Resource = ISVCS;
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Service {
    ports: Vec<Port>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Port {
    name: String,
    port: u16,
    target_port: Option<Value>,
}

impl Watched for Service {
    const RESOURCE: Resource = SERVICES;

    fn terms(service: &Item<Self>) -> Vec<&str> {
        service.meta.label(ISVC_LABEL).into_iter().collect()
    }
}

impl Service {
    fn port(&self, preferred: &str) -> Option<&Port> {
        let named = self.ports.iter().find(|port| port.name == preferred);
        named
            .or(self.ports.iter().find(|port| !port.name.is_empty()))
            .or(self.ports.first())
    }
}

impl Isvc {
    fn timeout(&self) -> String {
        let components = [
            Some(&self.predictor),
            self.transformer.as_ref(),
            self.explainer.as_ref(),
        ];
        format!(
            "{}s",
            components
                .into_iter()
                .flatten()
                .map(|c| c.timeout.unwrap_or(30))
                .fold(0, i64::saturating_add)
        )
    }
}

fn is_a(service: &Item<Service>, component: &str) -> bool {
    service.meta.label("component") == Some(component)
}

fn backend(name: &str, weight: u64) -> Value {
    json!({"kind": "Service", "name": name, "weight": weight})
}

impl Reconciler for Routes {
    fn declare(&self) -> Declaration {
        Declaration::default()
            .reads(Input::each::<Isvc>().labelled("networking.kserve.io/visibility=exposed"))
            .reads(Input::of::<Service>().labelled(ISVC_LABEL))
            .makes(Output::new(&ROUTES, |route| {
                Some(Unit::object(&route.namespace, &route.name))
            }))
            .owned_by(ISVCS)
    }

    fn plan(&self, Unit { namespace, name, .. }: &Unit, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
        let Some(isvc) = cx.live::<Isvc>(namespace, name)? else {
            return Ok(());
        };
        let services = cx.indexed::<Service>(name, Some(namespace))?;
        let find = |suits: &dyn Fn(&Item<Service>) -> bool| services.iter().copied().find(|service| suits(service));
        let share = |canary: &Canary| {
            (
                predictor_service(name, &canary.predictor.name),
                u64::from(canary.traffic_percent),
            )
        };
        let mut canaries: Vec<(String, u64)> = isvc.canary.iter().map(share).collect();
        let target = find(&|service| is_a(service, "transformer"))
            .or_else(|| find(&|service| service.meta.name == predictor_service(name, &isvc.predictor.name)))
            .or_else(|| find(&|s| is_a(s, "predictor") && !canaries.iter().any(|(canary, _)| *canary == s.meta.name)));
        let has_auth = is_annotated(&isvc.meta, ENABLE_AUTH, "true");
        let Some((target, port)) = target.and_then(|t| Some((t, t.port(if has_auth { "https" } else { "http" })?)))
        else {
            plan.keep_the_rest();
            return Ok(());
        };

        let total = |canaries: &[(String, u64)]| canaries.iter().map(|(_, percent)| percent).sum::<u64>();
        let obstacles = [
            (total(&canaries) > 100, "the canaries' traffic adds up to over 100"),
            (
                canaries.len() > MAX_CANARIES,
                "there are more canaries than a Route takes",
            ),
            (
                !canaries.is_empty() && is_a(target, "transformer"),
                "canaries would bypass the transformer",
            ),
        ];
        if let Some((_, obstacle)) = obstacles.into_iter().find(|(stands, _)| *stands) {
            plan.warn(
                isvc.reference(),
                "TrafficNotSplit",
                format!("the Route does not split traffic: {obstacle}"),
            );
            canaries.clear();
        }
        canaries.retain(|(canary, _)| find(&|service| service.meta.name == *canary).is_some());
        let target_port = match port {
            // The backends name their ports differently, but share the container's.
            Port { target_port, port, .. } if !canaries.is_empty() => target_port.clone().unwrap_or(json!(port)),
            Port { name, port, .. } if name.is_empty() => json!(port),
            Port { name, .. } => json!(name),
        };
        let alternates: Vec<Value> = canaries
            .iter()
            .map(|(canary, percent)| backend(canary, *percent))
            .collect();
        let spec = json!({
            "to": backend(&target.meta.name, 100 - total(&canaries)),
            "alternateBackends": Some(alternates).filter(|alternates| !alternates.is_empty()),
            "port": {"targetPort": target_port},
            "tls": {
                "termination": if has_auth { json!(self.auth_termination) } else { json!("edge") },
                "insecureEdgeTerminationPolicy": "Redirect",
            },
            "wildcardPolicy": "None",
        });
        let route = Derived::new(ROUTES, namespace, name, json!({"spec": spec}))
            .labels([("inferenceservice-name", name)])
            .annotations([(
                TIMEOUT,
                isvc.meta
                    .annotation(TIMEOUT)
                    .map_or_else(|| isvc.timeout(), String::from),
            )])
            .exclusive(&["spec", "alternateBackends"]);
        plan.want(route.owned_by(isvc.reference()));
        Ok(())
    }
}
