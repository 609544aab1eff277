//! A service's metrics Service, ServiceMonitor and dashboard ConfigMap.

use admitd_core::apis::kserve::ISVC_LABEL;
use admitd_core::k8s::core::{CONFIG_MAPS, SERVICES};
use admitd_core::k8s::resource::Resource;
use serde_json::{Value, json};

use super::dashboard;
use super::isvc::Isvc;
use super::runtime::Runtime;
use crate::controller::kserve::odh::{MANAGED, MANAGED_BY, SCRAPE, app_labels};
use crate::controller::runtime::{Context, Derived, Item, Plan, Stop};

pub(super) const SERVICE_MONITORS: Resource =
    Resource::custom("monitoring.coreos.com", "servicemonitors", "ServiceMonitor", &["v1"]);

pub(super) fn plan(isvc: &Item<Isvc>, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
    let Some(predictor) = &isvc.predictor else {
        plan.warn_unreadable(isvc.reference(), "its monitoring objects stay as they are");
        plan.keep_the_rest();
        return Ok(());
    };
    let runtime = match &predictor.model {
        Some(model) => model.runtime(&isvc.meta.namespace, cx, plan)?,
        None => None,
    };
    if let Some(runtime) = &runtime
        && let Some(port) = runtime.metrics_port()
    {
        plan.want(service(isvc, runtime, port));
        plan.want(service_monitor(isvc, runtime));
    }
    let family = runtime.and_then(|runtime| runtime.family());
    plan.want(dashboard_config_map(isvc, family));
    Ok(())
}

/// The name of the Service and the ServiceMonitor, and the label by which one selects the other.
fn metrics_name(isvc: &Item<Isvc>) -> String {
    format!("{}-metrics", isvc.meta.name)
}

fn owned_object(isvc: &Item<Isvc>, resource: Resource, name: &str, content: Value) -> Derived {
    Derived::new(resource, &isvc.meta.namespace, name, content).owned_by(isvc.reference())
}

fn service(isvc: &Item<Isvc>, runtime: &Runtime, port: u16) -> Derived {
    let name = metrics_name(isvc);
    let spec = json!({
        "type": "ClusterIP",
        "selector": {ISVC_LABEL: isvc.meta.name},
        "ports": [{"name": runtime.port_name(), "protocol": "TCP", "port": port, "targetPort": port}],
    });
    owned_object(isvc, SERVICES, &name, json!({"spec": spec})).labels([SCRAPE, ("name", &name)])
}

fn service_monitor(isvc: &Item<Isvc>, runtime: &Runtime) -> Derived {
    let name = metrics_name(isvc);
    let spec = json!({
        "selector": {"matchLabels": {"name": name}},
        "endpoints": [{"port": runtime.port_name(), "scheme": "http", "path": runtime.metrics_path()}],
    });
    owned_object(isvc, SERVICE_MONITORS, &name, json!({"spec": spec})).labels([SCRAPE])
}

fn dashboard_config_map(isvc: &Item<Isvc>, family: Option<&str>) -> Derived {
    let graphs = family.and_then(|family| dashboard::of(family, &isvc.meta.namespace, &isvc.meta.name));
    let mut data = vec![("supported", graphs.is_some().to_string())];
    if let Some(graphs) = graphs {
        data.push(("metrics", graphs));
    }
    let name = format!("{}-metrics-dashboard", isvc.meta.name);
    owned_object(isvc, CONFIG_MAPS, &name, json!({}))
        .labels([MANAGED, MANAGED_BY])
        .labels(app_labels("odh-model-controller", "kserve", "odh-model-serving"))
        .data(data)
}
