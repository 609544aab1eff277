//! The PodMonitor of each Gateway that serves LLMInferenceServices.

use admitd_core::k8s::object::Meta;
use admitd_core::k8s::resource::Resource;
use serde_json::json;

use crate::controller::kserve::gateways::{Gateway, child};
use crate::controller::kserve::odh::{MANAGED_BY, SCRAPE, SCRAPE_LABEL};
use crate::controller::runtime::{Context, Declaration, Derived, Output, Plan, Stop, Unit};

const POD_MONITORS: Resource = Resource::custom("monitoring.coreos.com", "podmonitors", "PodMonitor", &["v1"]);
const GATEWAY_NAME: &str = "__meta_kubernetes_pod_label_gateway_networking_k8s_io_gateway_name";
const KEPT_METRICS: &str =
    "istio_(requests_total|(request_duration_milliseconds|request_bytes|response_bytes)_(bucket|sum|count))";

pub fn declare(declaration: Declaration) -> Declaration {
    Gateway::declare(declaration, |_| None).makes(Output::new(&POD_MONITORS, unit_of))
}

fn unit_of(monitor: &Meta) -> Option<Unit> {
    let gateway = monitor.owner_references.first()?;
    Some(Unit::object(&monitor.namespace, &gateway.name).in_part(Gateway::PART))
}

pub fn plan(namespace: &str, name: &str, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
    let Some(gateway) = cx.live::<Gateway>(namespace, name)? else {
        return Ok(());
    };
    if gateway.meta.label(SCRAPE_LABEL) == Some("false") || !Gateway::is_referenced(gateway, cx)? {
        return Ok(());
    }
    let endpoint = json!({
        "port": "metrics",
        "path": "/stats/prometheus",
        "scheme": "http",
        "relabelings": [
            {"action": "replace", "sourceLabels": [GATEWAY_NAME], "targetLabel": "gateway_name"},
            {"action": "replace", "replacement": "true", "targetLabel": "llm_isvc_gateway"},
        ],
        "metricRelabelings": [{"action": "keep", "sourceLabels": ["__name__"], "regex": KEPT_METRICS}],
    });
    let spec = json!({
        "selector": {"matchLabels": {"gateway.networking.k8s.io/gateway-name": name}},
        "podMetricsEndpoints": [endpoint],
    });
    let labels = [
        SCRAPE,
        MANAGED_BY,
        ("app.kubernetes.io/component", "llm-monitoring"),
        ("app.kubernetes.io/part-of", "llminferenceservice"),
    ];
    let monitor = Derived::new(POD_MONITORS, namespace, &child(name, "-metrics"), json!({"spec": spec}));
    plan.want(monitor.labels(labels).owned_by(gateway.reference()));
    Ok(())
}
