//! The init container that fetches a Pod's certificate.
//!
//! Pod Security, LimitRanges and ResourceQuotas judge the Pod after our patch. So this container
//! takes the settings that they look at from a Ray container, which has to pass them anyway.

use std::collections::BTreeMap;

use admitd_core::apis::kserve::{MODEL_CONTAINER, WORKER_CONTAINER};
use admitd_core::k8s::object::{DecodeError, Object};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The name of the init container.
pub const INIT_CONTAINER: &str = "ray-tls-generator";
pub(super) const RAY_CONTAINERS: [&str; 2] = [MODEL_CONTAINER, WORKER_CONTAINER];
pub(super) const FILES_VOLUME: &str = "ray-tls";
pub(super) const FILES_PATH: &str = "/etc/ray/tls";
pub(super) const SECRET_VOLUME: &str = "ray-tls-secret";

const NOBODY: i64 = 65534;
/// Never a device: copying two files needs none.
const COPIED_RESOURCES: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSpec {
    security_context: SecurityContext,
    containers: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    security_context: SecurityContext,
    resources: Resources,
}

/// The fields that are copied.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct SecurityContext {
    #[serde(skip_serializing_if = "Option::is_none")]
    run_as_non_root: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    run_as_user: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    run_as_group: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    seccomp_profile: Option<Value>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Resources {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    requests: BTreeMap<String, Value>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    limits: BTreeMap<String, Value>,
}

/// The init container for `pod`.
pub(super) fn build(pod: &Object, image: &str) -> Result<Value, DecodeError> {
    let spec: PodSpec = pod.spec()?;
    let ray = spec
        .containers
        .into_iter()
        .find(|container| RAY_CONTAINERS.contains(&container.name.as_str()));
    let ray = ray.unwrap_or_default();
    let mut container = json!({
        "name": INIT_CONTAINER,
        "image": image,
        "command": ["sh", "-c", include_str!("../ray_tls.sh")],
        "env": [{"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}],
        "volumeMounts": [
            {"name": FILES_VOLUME, "mountPath": FILES_PATH},
            {"name": SECRET_VOLUME, "mountPath": "/etc/ray-secret"},
        ],
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": security_context(ray.security_context, &spec.security_context),
    });
    if let Some(resources) = resources(ray.resources) {
        container["resources"] = json!(resources);
    }
    Ok(container)
}

fn security_context(mut copied: SecurityContext, pod: &SecurityContext) -> Value {
    let non_root = copied.run_as_non_root.or(pod.run_as_non_root) == Some(true);
    let has_user = copied.run_as_user.or(pod.run_as_user).is_some();
    // Shell images default to root, which the kubelet would refuse to start.
    if non_root && !has_user {
        copied.run_as_user = Some(NOBODY);
    }
    let mut context = json!(copied);
    context["allowPrivilegeEscalation"] = false.into();
    context["capabilities"] = json!({"drop": ["ALL"]});
    context
}

fn resources(mut copied: Resources) -> Option<Resources> {
    for amounts in [&mut copied.requests, &mut copied.limits] {
        amounts.retain(|name, amount| COPIED_RESOURCES.contains(&name.as_str()) && !amount.is_null());
    }
    if copied.requests.is_empty() && copied.limits.is_empty() {
        return None;
    }
    Some(copied)
}
