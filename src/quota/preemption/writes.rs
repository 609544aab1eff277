//! The single writes that `gpu-preemption` makes.

use admitd_core::k8s::json::slot;
use admitd_quota::workload::preemptible::{INHERITED, PREEMPTIBLE_LABEL, SUSPENDED};
use serde_json::{Value, json};

use crate::kube::{ApiResult, Cluster};
use crate::quota::gates::removal::GatedPod;
use crate::quota::target::Target;

/// The merge patch that suspends `workload` or resumes it.
pub(super) fn suspension(workload: &Target, is_suspended: bool) -> Value {
    let switch = workload.kind.switch.filter(|_| workload.kind.can_be_suspended());
    let mut patch = switch.map_or(
        json!({}),
        |switch| if is_suspended { switch.off() } else { switch.on(0) },
    );
    *slot(&mut patch, &["metadata", "annotations", SUSPENDED]) = is_suspended.then_some("true").into();
    patch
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
            Self::Resume => target.merge(suspension(target, false), cluster).await,
        }
    }
}
