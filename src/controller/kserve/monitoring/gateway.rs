//! The PodMonitor of each Gateway that serves LLMInferenceServices.

use admitd_webhooks::k8s::resource::Resource;
use serde_json::json;

use super::SCRAPE;
use crate::controller::kserve::gateways::{Gateway, child};
use crate::controller::kserve::odh::{BY, app_labels};
use crate::controller::runtime::{Context, Declaration, Derived, Output, Plan, Stop, Unit};

const POD_MONITORS: Resource = Resource::custom("monitoring.coreos.com", "podmonitors", "PodMonitor", &["v1"]);
const KEPT: &str =
    "istio_(requests_total|(request_duration_milliseconds|request_bytes|response_bytes)_(bucket|sum|count))";

pub fn declare(declaration: Declaration) -> Declaration {
    Gateway::declare(declaration, |_| None).makes(Output::new(&POD_MONITORS, |made| {
        Some(Unit::object(&made.namespace, &made.owner_references.first()?.name).in_part(Gateway::PART))
    }))
}

pub fn plan(namespace: &str, name: &str, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
    let Some(gateway) = cx.live::<Gateway>(namespace, name)? else {
        return Ok(());
    };
    if gateway.meta.label(SCRAPE.0) == Some("false") || !Gateway::is_referenced(gateway, cx)? {
        return Ok(());
    }
    let endpoint = json!({
        "port": "metrics",
        "path": "/stats/prometheus",
        "scheme": "http",
        "relabelings": [
            {"action": "replace", "sourceLabels": ["__meta_kubernetes_pod_label_gateway_networking_k8s_io_gateway_name"], "targetLabel": "gateway_name"},
            {"action": "replace", "replacement": "true", "targetLabel": "llm_isvc_gateway"},
        ],
        "metricRelabelings": [{"action": "keep", "sourceLabels": ["__name__"], "regex": KEPT}],
    });
    let spec = json!({"selector": {"matchLabels": {"gateway.networking.k8s.io/gateway-name": name}}, "podMetricsEndpoints": [endpoint]});
    let [_, component, part_of] = app_labels("", "llm-monitoring", "llminferenceservice");
    let monitor = Derived::new(POD_MONITORS, namespace, &child(name, "-metrics"), json!({"spec": spec}));
    plan.want(
        monitor
            .labels([SCRAPE, BY, component, part_of])
            .owned_by(gateway.reference()),
    );
    Ok(())
}
