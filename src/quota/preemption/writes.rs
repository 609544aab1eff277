//! The single writes that `gpu-preemption` makes.

use admitd_core::k8s::json::slot;
use admitd_core::k8s::resource::Key;
use admitd_core::store::Reader;
use admitd_quota::usage::UsageView;
use admitd_quota::workload::kind::WorkloadKind;
use admitd_quota::workload::owner_reference::ObjectId;
use admitd_quota::workload::preemptible::{INHERITED, PREEMPTIBLE_LABEL, SUSPENDED};
use serde_json::{Value, json};

use crate::kube::{ApiResult, Change, Cluster, Collection, found};
use crate::quota::gates::removal::GatedPod;

/// A Pod or a workload. With its uid, no write reaches a later object of the same name.
pub(super) struct Target {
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

    /// The merge patch that suspends the workload or resumes it.
    pub fn suspension(&self, is_suspended: bool) -> Value {
        let mut patch = json!({"metadata": {"annotations": {SUSPENDED: is_suspended.then_some("true")}}});
        if let Some(field) = self.kind.suspend_field {
            let path: Vec<&str> = ["spec"].into_iter().chain(field.split('.')).collect();
            *slot(&mut patch, &path) = is_suspended.into();
        }
        patch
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

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Write {
    RemoveGate,
    Label,
    /// The Pod becomes regular, so the webhook and the ledger judge this as growth.
    Unlabel,
    Resume,
}

impl Write {
    pub async fn send(self, target: &Target, cluster: &Cluster) -> ApiResult<()> {
        let label = |value: Option<&str>| json!({"metadata": {"labels": {PREEMPTIBLE_LABEL: value}, "annotations": {INHERITED: value}}});
        match self {
            Self::RemoveGate => {
                let (key, uid) = (target.key.clone(), target.uid.clone());
                GatedPod { key, uid }.remove_gate(cluster).await
            }
            Self::Label => target.merge(label(Some("true")), cluster).await,
            Self::Unlabel => target.merge(label(None), cluster).await,
            Self::Resume => target.merge(target.suspension(false), cluster).await,
        }
    }
}
