//! The `routes` reconciler.

use admitd_core::apis::kserve::{ISVC_LABEL, ISVCS, predictor_service};
use admitd_core::k8s::core::SERVICES;
use admitd_core::k8s::resource::Resource;
use admitd_webhooks::policy::builtin::kserve::isvc_canary::MAX_CANARIES;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::odh::{ENABLE_AUTH, is_annotated};
use crate::controller::runtime::{
    Builtin, Context, Declaration, Derived, Input, Item, Output, Plan, Reconciler, Stop, Unit, Watched,
};

const ROUTES: Resource = Resource::custom("route.openshift.io", "routes", "Route", &["v1"]);
const TIMEOUT: &str = "haproxy.router.openshift.io/timeout";
const COMPONENT_LABEL: &str = "component";
const DEFAULT_TIMEOUT_SECONDS: i64 = 30;

/// Gives each exposed KServe InferenceService an OpenShift Route.
#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Routes {
    /// The TLS termination of services with auth on. Default: reencrypt.
    auth_termination: Termination,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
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

#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default)]
struct Isvc {
    predictor: Component,
    transformer: Option<Component>,
    explainer: Option<Component>,
    canary: Vec<Canary>,
}

#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default)]
struct Component {
    name: String,
    timeout: Option<i64>,
}

#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Canary {
    predictor: Component,
    traffic_percent: u32,
}

impl Watched for Isvc {
    const RESOURCE: Resource = ISVCS;
    const ANNOTATIONS: &[&str] = &[ENABLE_AUTH, TIMEOUT];
}

#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default)]
struct Service {
    ports: Vec<Port>,
}

#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Port {
    name: String,
    port: u16,
    target_port: Option<Value>,
}

impl Watched for Service {
    const RESOURCE: Resource = SERVICES;
    const LABELS: &[&str] = &[ISVC_LABEL, COMPONENT_LABEL];

    fn terms(service: &Item<Self>) -> Vec<&str> {
        service.meta.label(ISVC_LABEL).into_iter().collect()
    }
}

impl Service {
    fn port(&self, preferred: &str) -> Option<&Port> {
        let preferred = self.ports.iter().find(|port| port.name == preferred);
        let first_named = self.ports.iter().find(|port| !port.name.is_empty());
        preferred.or(first_named).or(self.ports.first())
    }
}

impl Port {
    /// How a Route refers to it.
    fn target_port(&self, has_canaries: bool) -> Value {
        if has_canaries {
            // The backends name their ports differently, but share the container's.
            self.target_port.clone().unwrap_or(json!(self.port))
        } else if self.name.is_empty() {
            json!(self.port)
        } else {
            json!(self.name)
        }
    }
}

/// A Service that a Route sends a share of its traffic to.
struct Backend {
    name: String,
    weight: u64,
}

impl Backend {
    fn to_json(&self) -> Value {
        json!({"kind": "Service", "name": self.name, "weight": self.weight})
    }
}

fn total_weight(backends: &[Backend]) -> u64 {
    backends.iter().map(|backend| backend.weight).sum()
}

fn canary_backends(isvc: &Item<Isvc>) -> Vec<Backend> {
    let backend = |canary: &Canary| Backend {
        name: predictor_service(&isvc.meta.name, &canary.predictor.name),
        weight: canary.traffic_percent.into(),
    };
    isvc.canary.iter().map(backend).collect()
}

/// The service's annotation, else the sum of its components' timeouts.
fn timeout(isvc: &Item<Isvc>) -> String {
    if let Some(given) = isvc.meta.annotation(TIMEOUT) {
        return given.into();
    }
    let components = [
        Some(&isvc.predictor),
        isvc.transformer.as_ref(),
        isvc.explainer.as_ref(),
    ];
    let mut seconds: i64 = 0;
    for component in components.into_iter().flatten() {
        seconds = seconds.saturating_add(component.timeout.unwrap_or(DEFAULT_TIMEOUT_SECONDS));
    }
    format!("{seconds}s")
}

fn is_component(service: &Item<Service>, component: &str) -> bool {
    service.meta.label(COMPONENT_LABEL) == Some(component)
}

/// The transformer's Service, else the predictor's, else that of any predictor that is no canary.
fn main_service<'a>(
    isvc: &Item<Isvc>,
    services: &[&'a Item<Service>],
    canaries: &[Backend],
) -> Option<&'a Item<Service>> {
    if let Some(transformer) = services.iter().find(|service| is_component(service, "transformer")) {
        return Some(transformer);
    }
    let name = predictor_service(&isvc.meta.name, &isvc.predictor.name);
    if let Some(predictor) = services.iter().find(|service| service.meta.name == name) {
        return Some(predictor);
    }
    services.iter().copied().find(|service| {
        let is_canary = canaries.iter().any(|canary| canary.name == service.meta.name);
        is_component(service, "predictor") && !is_canary
    })
}

fn obstacle_to_split(main: &Item<Service>, canaries: &[Backend]) -> Option<&'static str> {
    if total_weight(canaries) > 100 {
        Some("the canaries' traffic adds up to over 100")
    } else if canaries.len() > MAX_CANARIES {
        Some("there are more canaries than a Route takes")
    } else if !canaries.is_empty() && is_component(main, "transformer") {
        Some("canaries would bypass the transformer")
    } else {
        None
    }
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

    fn plan(&self, unit: &Unit, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
        let Unit { namespace, name, .. } = unit;
        let Some(isvc) = cx.live::<Isvc>(namespace, name)? else {
            return Ok(());
        };
        let services = cx.indexed::<Service>(name, Some(namespace))?;
        let mut canaries = canary_backends(isvc);
        let Some(main) = main_service(isvc, &services, &canaries) else {
            plan.keep_the_rest();
            return Ok(());
        };
        let has_auth = is_annotated(&isvc.meta, ENABLE_AUTH, "true");
        let port_name = if has_auth { "https" } else { "http" };
        let Some(port) = main.port(port_name) else {
            plan.keep_the_rest();
            return Ok(());
        };

        if let Some(obstacle) = obstacle_to_split(main, &canaries) {
            let message = format!("the Route does not split traffic: {obstacle}");
            plan.warn(isvc.reference(), "TrafficNotSplit", message);
            canaries.clear();
        }
        canaries.retain(|canary| services.iter().any(|service| service.meta.name == canary.name));

        let to = Backend {
            name: main.meta.name.clone(),
            weight: 100 - total_weight(&canaries),
        };
        let termination = if has_auth {
            json!(self.auth_termination)
        } else {
            json!("edge")
        };
        let mut spec = json!({
            "to": to.to_json(),
            "port": {"targetPort": port.target_port(!canaries.is_empty())},
            "tls": {"termination": termination, "insecureEdgeTerminationPolicy": "Redirect"},
            "wildcardPolicy": "None",
        });
        if !canaries.is_empty() {
            spec["alternateBackends"] = canaries.iter().map(Backend::to_json).collect();
        }
        let route = Derived::new(ROUTES, namespace, name, json!({"spec": spec}))
            .labels([("inferenceservice-name", name)])
            .annotations([(TIMEOUT, timeout(isvc))])
            .exclusive(&["spec", "alternateBackends"]);
        plan.want(route.owned_by(isvc.reference()));
        Ok(())
    }
}
