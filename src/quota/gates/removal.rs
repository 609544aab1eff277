//! Finding the Pods that have admitd's scheduling gate, and taking it off.

use admitd_core::k8s::core::PODS;
use admitd_core::k8s::resource::Key;
use admitd_quota::workload::kinds::pod::QUOTA_GATE;
use k8s_openapi::api::core::v1::Pod;
use serde_json::json;

use crate::kube::event::EVENTS;
use crate::kube::permission::Permission;
use crate::kube::{ApiResult, Change, Cluster, Collection, decode, found};

pub fn permissions() -> Vec<Permission> {
    vec![
        Permission::new(&PODS, &["list", "patch"]),
        Permission::new(&EVENTS, &["create"]),
    ]
}

pub struct GatedPod {
    pub key: Key,
    pub uid: String,
}

impl GatedPod {
    /// Leaves the Pod's other gates, and a later Pod of the same name, as they are.
    pub async fn remove_gate(&self, cluster: &Cluster) -> ApiResult<()> {
        let patch = json!({"metadata": {"uid": self.uid}, "spec": {"schedulingGates": [{"name": QUOTA_GATE, "$patch": "delete"}]}});
        let at = Collection::of(&PODS).within(&self.key.namespace);
        found(
            cluster
                .patch(&at, &self.key.name, "", Change::StrategicMerge, &patch)
                .await,
        )
        .map(drop)
    }
}

/// Asks the API server, and not the view.
pub async fn gated_pods(cluster: &Cluster) -> ApiResult<Vec<GatedPod>> {
    let gated = |text: &str| {
        let Pod { metadata, spec, .. } = decode(text).ok()?;
        spec?.scheduling_gates?.iter().find(|gate| gate.name == QUOTA_GATE)?;
        Some(GatedPod {
            key: Key::new(&metadata.namespace?, &metadata.name?),
            uid: metadata.uid?,
        })
    };
    let mut pods = Vec::new();
    let unbound = Collection::of(&PODS).with_fields("spec.nodeName=");
    cluster.list(&unbound, |text| pods.extend(gated(text))).await?;
    Ok(pods)
}
