//! The Gateways through which a user could serve a model from a namespace.

use admitd_core::apis::kserve::LLMS;
use admitd_core::k8s::core::Condition;
use admitd_core::k8s::names::is_dns_label;
use admitd_core::k8s::object::{DecodeError, Labels, Object};
use admitd_core::store::{Namespace, Projection};
use http::StatusCode;
use serde::{Deserialize, Serialize};

use super::error::HttpError;
use crate::controller::kserve::gateways::Gateway;
use crate::controller::runtime::Watched;
use crate::kube::access::Action;
use crate::kube::permission::Permission;
use crate::kube::{ApiResult, Cluster, Collection, found};

pub fn permissions() -> Vec<Permission> {
    vec![Permission::new(&Gateway::RESOURCE, &["list"])]
}

/// One listener of a Gateway, as the console shows it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GatewayListener {
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    display_name: Option<String>,
    listener: String,
    name: String,
    namespace: String,
    status: &'static str,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GatewayStatus {
    conditions: Vec<Condition>,
}

impl GatewayStatus {
    fn summary(&self) -> &'static str {
        let accepted = Condition::status(&self.conditions, "Accepted");
        let programmed = Condition::status(&self.conditions, "Programmed");
        if accepted == Some("True") && programmed == Some("True") {
            "Ready"
        } else if accepted == Some("False") || programmed == Some("False") {
            "NotReady"
        } else {
            "Unknown"
        }
    }
}

/// The listeners that admit `namespace`, if the owner of `token` may serve models there.
pub async fn usable(
    cluster: &Cluster,
    token: &str,
    namespace: &str,
    selector: &str,
) -> Result<Vec<GatewayListener>, HttpError> {
    let Some(user) = cluster.authenticate(token).await? else {
        return Err(HttpError::new(
            StatusCode::UNAUTHORIZED,
            "a valid bearer token is needed",
        ));
    };
    if !is_dns_label(namespace) {
        return Err(HttpError::new(
            StatusCode::BAD_REQUEST,
            "the parameter namespace must name a namespace",
        ));
    }
    let serve_models = Action::OnResource {
        verb: "create",
        resource: &LLMS,
        namespace,
        name: None,
    };
    if !cluster.allows(user, serve_models).await? {
        return Ok(Vec::new());
    }

    let labels = namespace_labels(cluster, namespace).await?;
    let mut listeners = Vec::new();
    // An unreadable Gateway is left out.
    let read = |gateway: &str| listeners.extend(listeners_admitting(gateway, namespace, &labels).unwrap_or_default());
    let gateways = Collection::of(&Gateway::RESOURCE).labelled(selector);
    found(cluster.list(&gateways, read).await)?;
    Ok(listeners)
}

async fn namespace_labels(cluster: &Cluster, name: &str) -> ApiResult<Labels> {
    let namespaces = Collection::of(&Namespace::RESOURCE).metadata();
    let Some(text) = cluster.get(&namespaces, name).await? else {
        return Ok(Labels::default());
    };
    let labels = Object::parse(&text).map(|namespace| namespace.meta.labels);
    Ok(labels.unwrap_or_default())
}

fn listeners_admitting(gateway: &str, namespace: &str, labels: &Labels) -> Result<Vec<GatewayListener>, DecodeError> {
    let gateway = Object::parse(gateway)?;
    let meta = &gateway.meta;
    let status: GatewayStatus = gateway.status()?;
    let mut admitting = Vec::new();
    for listener in gateway.spec::<Gateway>()?.listeners {
        if listener.admits(&meta.namespace, namespace, labels) {
            admitting.push(GatewayListener {
                description: meta.annotation("openshift.io/description").map(String::from),
                display_name: meta.annotation("openshift.io/display-name").map(String::from),
                listener: listener.name,
                name: meta.name.clone(),
                namespace: meta.namespace.clone(),
                status: status.summary(),
            });
        }
    }
    Ok(admitting)
}
