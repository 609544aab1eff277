//! Whether the API server can reach our Service yet. A first registration before that would fail every guarded write.

use std::time::Duration;

use admitd_core::k8s::resource::Resource;
use k8s_openapi::api::discovery::v1::{Endpoint, EndpointSlice};
use tokio::time::sleep;

use super::Target;
use crate::kube::permission::Permission;
use crate::kube::{Cluster, Collection, decode};

const ENDPOINT_SLICES: Resource = Resource::built_in("discovery.k8s.io", "endpointslices", "EndpointSlice");
/// For kube-proxy and the API servers to see what we have seen.
const SPREADING: Duration = Duration::from_secs(2);

pub fn permission() -> Permission {
    Permission::new(&ENDPOINT_SLICES, &["list"]).in_own_namespace()
}

impl Target {
    /// True also if that cannot be told, since a cluster without its policies is the greater harm.
    pub async fn can_be_reached(&self, cluster: &Cluster) -> bool {
        match self {
            Self::Service { namespace, name, .. } => has_ready_endpoint(cluster, namespace, name).await,
            Self::Url(_) => true,
        }
    }
}

async fn has_ready_endpoint(cluster: &Cluster, namespace: &str, service: &str) -> bool {
    let of_service = format!("kubernetes.io/service-name={service}");
    let collection = Collection::of(&ENDPOINT_SLICES).within(namespace).labelled(&of_service);
    let mut slices: Vec<EndpointSlice> = Vec::new();
    let listed = cluster.list(&collection, |text| slices.extend(decode(text).ok())).await;
    if listed.is_err() || slices.is_empty() {
        return true;
    }
    let mut endpoints = slices.iter().flat_map(|slice| &slice.endpoints);
    let has_ready = endpoints.any(is_ready);
    if has_ready {
        sleep(SPREADING).await;
    }
    has_ready
}

fn is_ready(endpoint: &Endpoint) -> bool {
    endpoint.conditions.as_ref().and_then(|conditions| conditions.ready) != Some(false)
}
