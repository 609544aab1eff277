//! A readiness probe as the health check annotations of the AWS Load Balancer Controller.

use std::ops::RangeInclusive;

use admitd_core::k8s::json::get_str;
use admitd_core::k8s::object::Labels;
use serde_json::Value;

use crate::controller::wandb::install::{App, Container, HttpGet, Probe};

const PROTOCOL: &str = "alb.ingress.kubernetes.io/healthcheck-protocol";
const PATH: &str = "alb.ingress.kubernetes.io/healthcheck-path";
const PORT: &str = "alb.ingress.kubernetes.io/healthcheck-port";
const INTERVAL: &str = "alb.ingress.kubernetes.io/healthcheck-interval-seconds";
const TIMEOUT: &str = "alb.ingress.kubernetes.io/healthcheck-timeout-seconds";
const HEALTHY_COUNT: &str = "alb.ingress.kubernetes.io/healthy-threshold-count";
const UNHEALTHY_COUNT: &str = "alb.ingress.kubernetes.io/unhealthy-threshold-count";
const TARGET_TYPE: &str = "alb.ingress.kubernetes.io/target-type";

/// The annotations for `app`, whose Ingress has the annotations `shared`. `None` if it has no
/// HTTP probe that the load balancer can reach.
pub fn health_check(app: &App, shared: &Labels) -> Option<Labels> {
    let mut containers = app.pod_template.spec.containers.iter();
    let container = containers.find(|container| container.readiness_probe.http_get.is_some())?;
    let http_get = container.readiness_probe.http_get.as_ref()?;
    let mut generated = probe_annotations(&container.readiness_probe, http_get);

    // What the controller will see: the Service's annotations win over those of the Ingress.
    let mut effective = shared.clone();
    effective.extend(generated.clone());
    effective.extend(app.meta_template.annotations.clone());

    let probed = resolve(&http_get.port, container)?;
    let port = if targets_instances(app, &effective) {
        // For instances, the controller reads a number as a node's port, and a name as a Service's.
        service_port_name(app, container, probed)?.into()
    } else {
        probed.to_string()
    };
    generated.insert(PORT.into(), port);

    // AWS refuses a timeout that is not below the interval.
    let timeout = seconds(&effective, TIMEOUT).unwrap_or(5);
    let interval = seconds(&effective, INTERVAL).unwrap_or(15);
    if timeout >= interval {
        generated.insert(TIMEOUT.into(), interval.saturating_sub(1).to_string());
    }
    Some(generated)
}

/// One of a probe's numbers.
struct Number {
    annotation: &'static str,
    given: i64,
    /// That of Kubernetes.
    default: i64,
    /// What AWS takes.
    allowed: RangeInclusive<i64>,
}

fn probe_annotations(probe: &Probe, http_get: &HttpGet) -> Labels {
    let scheme = if http_get.scheme.is_empty() {
        "HTTP"
    } else {
        &http_get.scheme
    };
    let path = if http_get.path.is_empty() { "/" } else { &http_get.path };
    let mut annotations = Labels::from([(PROTOCOL.into(), scheme.into()), (PATH.into(), path.into())]);
    let numbers = [
        Number {
            annotation: INTERVAL,
            given: probe.period_seconds,
            default: 10,
            allowed: 5..=300,
        },
        Number {
            annotation: TIMEOUT,
            given: probe.timeout_seconds,
            default: 1,
            allowed: 2..=120,
        },
        Number {
            annotation: HEALTHY_COUNT,
            given: probe.success_threshold,
            default: 1,
            allowed: 2..=10,
        },
        Number {
            annotation: UNHEALTHY_COUNT,
            given: probe.failure_threshold,
            default: 3,
            allowed: 2..=10,
        },
    ];
    for number in numbers {
        let value = if number.given == 0 {
            number.default
        } else {
            number.given
        };
        if number.allowed.contains(&value) {
            annotations.insert(number.annotation.into(), value.to_string());
        }
    }
    annotations
}

fn seconds(annotations: &Labels, key: &str) -> Option<i64> {
    annotations.get(key)?.parse().ok()
}

fn targets_instances(app: &App, annotations: &Labels) -> bool {
    match annotations.get(TARGET_TYPE) {
        Some(target_type) => target_type == "instance",
        None => matches!(app.service_template["type"].as_str(), Some("NodePort" | "LoadBalancer")),
    }
}

/// How to name the Service's port that leads to the container's port `probed`, if one does.
fn service_port_name<'a>(app: &'a App, container: &Container, probed: u64) -> Option<&'a str> {
    for port in app.ports() {
        let target = match port.get("targetPort") {
            Some(target) if *target != 0 => target,
            _ => &port["port"],
        };
        if resolve(target, container) == Some(probed) {
            return Some(get_str(port, &["name"]).unwrap_or("traffic-port"));
        }
    }
    None
}

/// A container port given by number or by name.
fn resolve(port: &Value, container: &Container) -> Option<u64> {
    let number = match port.as_str() {
        Some(name) => container.ports.iter().find(|own| own.name == name)?.container_port,
        None => port.as_u64()?,
    };
    if number == 0 { None } else { Some(number) }
}
