//! Making a Gateway's Envoy speak TLS to Authorino.

use admitd_core::k8s::resource::Resource;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::controller::runtime::{Context, Stop, Watched};

#[derive(Debug, Default, Deserialize, Hash)]
pub struct Kuadrant;

impl Watched for Kuadrant {
    const RESOURCE: Resource = Resource::custom("kuadrant.io", "kuadrants", "Kuadrant", &["v1beta1"]);
    const METADATA_ONLY: bool = true;
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
#[derive(Hash)]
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

/// The `preferred` namespace, unless Kuadrant is only in others.
fn kuadrant_namespace<'a>(preferred: &'a str, cx: &'a Context) -> Result<&'a str, Stop> {
    let kuadrants = cx.all::<Kuadrant>()?;
    if kuadrants.iter().any(|kuadrant| kuadrant.meta.namespace == preferred) {
        return Ok(preferred);
    }
    Ok(kuadrants.first().map_or(preferred, |first| &first.meta.namespace))
}

/// The one item of the EnvoyFilter's `configPatches`, unless Authorino listens without TLS.
pub fn tls_patch(preferred_namespace: &str, cx: &Context) -> Result<Option<Value>, Stop> {
    let namespace = kuadrant_namespace(preferred_namespace, cx)?;
    if let Some(authorino) = cx.list::<Authorino>(namespace)?.first()
        && authorino.listener["tls"]["enabled"] != true
    {
        return Ok(None);
    }
    let host = format!("authorino-authorino-authorization.{namespace}.svc.cluster.local");
    Ok(Some(json!({
        "applyTo": "CLUSTER",
        "match": {"cluster": {"service": host}},
        "patch": {"operation": "ADD", "value": tls_cluster(&host)},
    })))
}

fn tls_cluster(host: &str) -> Value {
    let cluster = "kuadrant-auth-service";
    let endpoint = json!({"endpoint": {"address": {"socket_address": {"address": host, "port_value": 50051}}}});
    let trusted = json!({"filename": "/var/run/secrets/kubernetes.io/serviceaccount/service-ca.crt"});
    json!({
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
    })
}
