//! A readiness probe as the health check annotations of the AWS Load Balancer Controller.

use std::ops::RangeInclusive;

use admitd_webhooks::k8s::json::get_str;
use admitd_webhooks::k8s::object::Labels;
use serde_json::Value;

use crate::controller::wandb::install::{App, Container};

const INTERVAL: &str = "healthcheck-interval-seconds";
const TIMEOUT: &str = "healthcheck-timeout-seconds";

fn key(name: &str) -> String {
    format!("alb.ingress.kubernetes.io/{name}")
}

/// A container port given by number or by name.
fn resolve(port: &Value, container: &Container) -> Option<u64> {
    let named = || Some(container.ports.iter().find(|own| *port == own.name)?.container_port);
    port.as_u64().or_else(named).filter(|&number| number > 0)
}

/// The annotations for `app`, whose Ingress has the annotations `shared`. `None` if it has no
/// HTTP probe that the load balancer can reach.
pub fn health_check(app: &App, shared: &Labels) -> Option<Labels> {
    let mut containers = app.pod_template.spec.containers.iter();
    let (container, http) =
        containers.find_map(|container| Some((container, container.readiness_probe.http_get.as_ref()?)))?;
    let (probe, own) = (&container.readiness_probe, &app.meta_template.annotations);
    let or = |given: &str, default: &str| if given.is_empty() { default } else { given }.to_owned();
    let mut generated = Labels::from([
        (key("healthcheck-protocol"), or(&http.scheme, "HTTP")),
        (key("healthcheck-path"), or(&http.path, "/")),
    ]);

    let numbers: [(&str, i64, i64, RangeInclusive<i64>); 4] = [
        (INTERVAL, probe.period_seconds, 10, 5..=300),
        (TIMEOUT, probe.timeout_seconds, 1, 2..=120),
        ("healthy-threshold-count", probe.success_threshold, 1, 2..=10),
        ("unhealthy-threshold-count", probe.failure_threshold, 3, 2..=10),
    ];
    for (name, given, default, allowed) in numbers {
        let value = if given == 0 { default } else { given };
        generated.extend(allowed.contains(&value).then(|| (key(name), value.to_string())));
    }
    let effective = |name: &str| {
        [own, &generated, shared]
            .into_iter()
            .find_map(|map| map.get(&key(name)))
            .cloned()
    };
    let seconds = |name, default: i64| effective(name).and_then(|text| text.parse().ok()).unwrap_or(default);
    let (timeout, interval) = (seconds(TIMEOUT, 5), seconds(INTERVAL, 15));

    let probed = resolve(&http.port, container)?;
    let on_nodes = matches!(app.service_template["type"].as_str(), Some("NodePort" | "LoadBalancer"));
    let port = if effective("target-type").map_or(on_nodes, |kind| kind == "instance") {
        // For instances, the controller reads a number as a node's port, and a name as a Service's.
        let target = |port: &Value| {
            port.get("targetPort")
                .filter(|target| **target != 0)
                .unwrap_or(&port["port"])
                .clone()
        };
        let port = app
            .ports()
            .iter()
            .find(|port| resolve(&target(port), container) == Some(probed))?;
        get_str(port, &["name"]).unwrap_or("traffic-port").into()
    } else {
        probed.to_string()
    };
    generated.insert(key("healthcheck-port"), port);
    // AWS refuses a timeout that is not below the interval.
    generated.extend((timeout >= interval).then(|| (key(TIMEOUT), interval.saturating_sub(1).to_string())));
    Some(generated)
}
