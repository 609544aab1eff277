//! An object of the view that the leader writes to.

use admitd_core::k8s::json::slot;
use admitd_core::k8s::resource::Key;
use admitd_core::store::Reader;
use admitd_quota::usage::UsageView;
use admitd_quota::workload::kind::WorkloadKind;
use admitd_quota::workload::owner_reference::ObjectId;
use serde_json::{Value, json};

use crate::kube::{ApiResult, Change, Cluster, Collection, found};

/// A Pod or a workload. With its uid, no write reaches a later object of the same name.
pub struct Target {
    pub kind: &'static WorkloadKind,
    pub key: Key,
    pub uid: String,
}

impl Target {
    pub fn of(namespace: &str, id: &ObjectId, view: UsageView) -> Option<Self> {
        Some(Self {
            kind: view.usage.counted().kind(id.kind)?,
            key: Key::new(namespace, &id.name),
            uid: view
                .usage
                .owners(namespace, Reader::as_is(view.store))
                .row(id)?
                .uid
                .to_string(),
        })
    }

    pub fn collection(&self) -> Collection {
        Collection::of(self.kind.source.resource).within(&self.key.namespace)
    }

    /// The object as an Event refers to it.
    pub fn reference(&self) -> Value {
        let resource = self.kind.source.resource;
        json!({"apiVersion": resource.api_version(), "kind": resource.kind, "namespace": self.key.namespace, "name": self.key.name, "uid": self.uid})
    }

    pub async fn merge(&self, mut patch: Value, cluster: &Cluster) -> ApiResult<()> {
        *slot(&mut patch, &["metadata", "uid"]) = self.uid.as_str().into();
        found(
            cluster
                .patch(&self.collection(), &self.key.name, "", Change::Merge, &patch)
                .await,
        )
        .map(drop)
    }
}
