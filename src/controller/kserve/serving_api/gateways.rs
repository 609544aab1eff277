//! The Gateways through which a user could serve a model from a namespace.

use admitd_webhooks::apis::kserve::LLMS;
use admitd_webhooks::k8s::core::Condition;
use admitd_webhooks::k8s::names::is_dns_label;
use admitd_webhooks::k8s::object::{DecodeError, Labels, Object};
use admitd_webhooks::k8s::resource::Resource;
use admitd_webhooks::view::{Namespace, Projection};
use http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::error::Refusal;
use crate::controller::Gateway;
use crate::controller::runtime::Watched;
use crate::kube::permission::Permission;
use crate::kube::{ApiResult, Cluster, Collection, Page, decode, found};

const TOKEN_REVIEWS: Resource =
    Resource::built_in("authentication.k8s.io", "tokenreviews", "TokenReview").cluster_scoped();
const ACCESS_REVIEWS: Resource =
    Resource::built_in("authorization.k8s.io", "subjectaccessreviews", "SubjectAccessReview").cluster_scoped();

pub fn permissions() -> Vec<Permission> {
    vec![
        Permission::new(&TOKEN_REVIEWS, &["create"]),
        Permission::new(&ACCESS_REVIEWS, &["create"]),
        Permission::new(&Gateway::RESOURCE, &["list"]),
    ]
}

/// The status of a review.
async fn review(cluster: &Cluster, resource: Resource, spec: Value) -> ApiResult<Value> {
    Ok(decode::<Value>(&cluster.swap(&Collection::of(&resource), &json!({"spec": spec})).await?)?["status"].take())
}

pub async fn usable(cluster: &Cluster, token: &str, namespace: &str, selector: &str) -> Result<Vec<Value>, Refusal> {
    let login = if token.is_empty() {
        Value::Null
    } else {
        review(cluster, TOKEN_REVIEWS, json!({"token": token})).await?
    };
    if login["authenticated"] != true {
        return Err(Refusal(StatusCode::UNAUTHORIZED, "a valid bearer token is needed"));
    }
    if !is_dns_label(namespace) {
        return Err(Refusal(
            StatusCode::BAD_REQUEST,
            "the parameter namespace must name a namespace",
        ));
    }
    let (user, attributes) = (
        &login["user"],
        json!({"verb": "create", "group": LLMS.group, "resource": LLMS.plural, "namespace": namespace}),
    );
    let question = json!({"user": user["username"], "uid": user["uid"], "groups": user["groups"], "extra": user["extra"], "resourceAttributes": attributes});
    let mut listeners = Vec::new();
    if review(cluster, ACCESS_REVIEWS, question).await?["allowed"] == true {
        let stored = cluster
            .get(&Collection::of(&Namespace::RESOURCE).metadata(), namespace)
            .await?;
        let labels = stored
            .and_then(|text| Some(Object::parse(&text).ok()?.meta.labels))
            .unwrap_or_default();
        let read = |page: &Page| {
            listeners.extend(
                page.items()
                    .filter_map(|text| admitting(text, namespace, &labels).ok())
                    .flatten(),
            )
        };
        found(
            cluster
                .list(&Collection::of(&Gateway::RESOURCE).labelled(selector), read)
                .await,
        )?;
    }
    Ok(listeners)
}

/// An entry for each listener of a Gateway that admits `namespace`.
fn admitting(text: &str, namespace: &str, labels: &Labels) -> Result<Vec<Value>, DecodeError> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Status {
        conditions: Vec<Condition>,
    }

    let gateway = Object::parse(text)?;
    let (meta, Status { conditions }) = (&gateway.meta, gateway.status()?);
    let status = match ["Accepted", "Programmed"].map(|name| Condition::status(&conditions, name)) {
        [Some("True"), Some("True")] => "Ready",
        [Some("False"), _] | [_, Some("False")] => "NotReady",
        _ => "Unknown",
    };
    let listeners = gateway
        .spec::<Gateway>()?
        .listeners
        .into_iter()
        .filter(|listener| listener.admits(&meta.namespace, namespace, labels));
    let entries = listeners.map(|listener| {
        let mut entry = json!({
            "name": meta.name,
            "namespace": meta.namespace,
            "listener": listener.name,
            "status": status,
            "displayName": meta.annotation("openshift.io/display-name"),
            "description": meta.annotation("openshift.io/description"),
        });
        admitd_webhooks::k8s::json::drop_nulls(&mut entry);
        entry
    });
    Ok(entries.collect())
}
