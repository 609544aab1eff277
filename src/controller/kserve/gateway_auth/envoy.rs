//! Making a Gateway's Envoy speak TLS to Authorino.

use admitd_webhooks::k8s::resource::Resource;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::controller::runtime::{Context, Stop, Watched};

#[derive(Default, Deserialize)]
pub struct Kuadrant;

impl Watched for Kuadrant {
    const RESOURCE: Resource = Resource::custom("kuadrant.io", "kuadrants", "Kuadrant", &["v1beta1"]);
    const METADATA_ONLY: bool = true;
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Authorino {
    listener: Value,
}

impl Watched for Authorino {
    const RESOURCE: Resource = Resource::custom(
        "operator.authorino.kuadrant.io",
        "authorinos",
        "Authorino",
        &["v1beta1"],
    );
}

/// The one item of the EnvoyFilter's `configPatches`, unless Authorino listens without TLS.
pub fn tls_patch(preferred: &str, cx: &Context) -> Result<Option<Value>, Stop> {
    let homes: Vec<&str> = cx
        .all::<Kuadrant>()?
        .into_iter()
        .map(|kuadrant| kuadrant.meta.namespace.as_str())
        .collect();
    let namespace = homes
        .first()
        .copied()
        .filter(|_| !homes.contains(&preferred))
        .unwrap_or(preferred);
    if cx
        .list::<Authorino>(namespace)?
        .first()
        .is_some_and(|authorino| authorino.listener["tls"]["enabled"] != true)
    {
        return Ok(None);
    }
    let (host, cluster) = (
        format!("authorino-authorino-authorization.{namespace}.svc.cluster.local"),
        "kuadrant-auth-service",
    );
    let endpoint = json!({"endpoint": {"address": {"socket_address": {"address": host, "port_value": 50051}}}});
    let trusted = json!({"filename": "/var/run/secrets/kubernetes.io/serviceaccount/service-ca.crt"});
    let value = json!({
        "name": cluster,
        "type": "STRICT_DNS",
        "connect_timeout": "1s",
        "lb_policy": "ROUND_ROBIN",
        "http2_protocol_options": {},
        "load_assignment": {"cluster_name": cluster, "endpoints": [{"lb_endpoints": [endpoint]}]},
        "transport_socket": {
            "name": "envoy.transport_sockets.tls",
            "typed_config": {
                "@type": "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext",
                "common_tls_context": {"validation_context": {"trusted_ca": trusted}},
            },
        },
    });
    Ok(Some(
        json!({"applyTo": "CLUSTER", "match": {"cluster": {"service": host}}, "patch": {"operation": "ADD", "value": value}}),
    ))
}
