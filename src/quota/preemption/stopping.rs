//! Stopping one victim.
//!
//! 1. Each Pod gets the condition `DisruptionTarget`. From then on the webhook lets nobody make it regular.
//! 2. A workload that can be suspended is. Its controller deletes the Pods, and counts no failure.
//! 3. Any other Pod is deleted, and so is one that its controller has not deleted in time.

use std::time::Duration;

use admitd_core::k8s::object::{Meta, Object};
use admitd_core::k8s::text::counted;
use admitd_core::store::Reader;
use admitd_quota::preemption::{Cause, Victim};
use admitd_quota::usage::UsageView;
use admitd_quota::workload::kinds::pod::LivePod;
use admitd_quota::workload::owner_reference::{ObjectId, POD_KIND};
use admitd_quota::workload::preemptible::{DISRUPTION_TARGET, Marks, PREEMPTION_REASON, has_label};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use super::writes::suspension;
use crate::kube::{ApiResult, Change, Cluster, found};
use crate::quota::target::Target;

/// The time that a controller gets to delete the Pods of a suspended workload. A tenant may have named a controller
/// that does not exist, or may keep resuming the workload.
const SUSPENSION_TIME: Duration = Duration::from_secs(30);
const PARALLEL_WRITES: usize = 16;

pub(super) struct Stop {
    pub workload: Target,
    pub pods: Vec<Target>,
    pub cause: Option<Cause>,
    /// The time since this leader first saw it under way.
    pub duration: Duration,
    /// Whether the view has the condition on all the Pods.
    are_marked: bool,
    /// Whether the workload had the label, and its Pods have it from there.
    is_by_workload: bool,
    suspends: bool,
    is_suspended: bool,
}

#[derive(Deserialize)]
struct Stored {
    metadata: Meta,
}

impl Stop {
    pub fn of(victim: Victim, view: UsageView) -> Option<Self> {
        let namespace = &victim.namespace;
        let workload = Target::of(namespace, &victim.workload, view)?;
        let borrower = view
            .usage
            .borrowers()
            .by_namespace
            .get(&**namespace)
            .and_then(|all| all.get(&victim.workload));
        let marks = borrower.map(|own| own.marks).unwrap_or_default();
        let ids: Vec<ObjectId> = victim.pods.iter().map(|name| ObjectId::new(POD_KIND, name)).collect();
        let owners = view.usage.owners(namespace, Reader::as_is(view.store));
        let pods = || ids.iter().filter_map(|id| owners.row(id)?.typed::<LivePod>());
        Some(Self {
            pods: ids.iter().filter_map(|id| Target::of(namespace, id, view)).collect(),
            cause: victim.cause,
            duration: Duration::ZERO,
            are_marked: pods().all(|pod| pod.marks.is_target),
            is_by_workload: marks.is_labelled && pods().all(|pod| pod.marks.is_inherited),
            suspends: victim.is_all && workload.kind.can_be_suspended(),
            is_suspended: marks.is_suspended,
            workload,
        })
    }

    /// `admitd preempts 2 Pods of Job sweep, since the quota pool needs its gpus back`.
    pub fn message(&self) -> String {
        let what = match self.workload.kind.name {
            POD_KIND => String::new(),
            _ => format!("{} of ", counted(self.pods.len() as u64, "Pod")),
        };
        let (kind, name) = (self.workload.kind.source.resource.kind, &self.workload.key.name);
        let why = self.cause.as_ref().map(|cause| format!(", since {}", cause.describe()));
        format!("admitd preempts {what}{kind} {name}{}", why.unwrap_or_default())
    }

    /// Does the steps that are due. Returns whether the Pods have got their condition in this call.
    pub async fn advance(&self, cluster: &Cluster) -> ApiResult<bool> {
        let awaits_controller = self.suspends && self.duration < SUSPENSION_TIME;
        if self.are_marked && awaits_controller && self.is_suspended {
            return Ok(false);
        }
        // The view may not show yet that the workload has become regular.
        if self.cause.is_some()
            && self.is_by_workload
            && self.stored(cluster).await?.is_none_or(|meta| !has_label(&meta))
        {
            return Ok(false);
        }
        let mark = async |pod| ApiResult::Ok((pod, self.are_marked || self.mark(pod, cluster).await?));
        let mut pods: Vec<_> = stream::iter(&self.pods)
            .map(mark)
            .buffered(PARALLEL_WRITES)
            .try_collect()
            .await?;
        pods.retain(|(_, is_preemptible)| *is_preemptible);

        if awaits_controller && pods.len() == self.pods.len() {
            if self
                .stored(cluster)
                .await?
                .is_some_and(|meta| !Marks::of(&meta).is_suspended)
            {
                self.workload.merge(suspension(&self.workload, true), cluster).await?;
            }
        } else {
            let delete = async |(pod, _): &(&Target, bool)| {
                cluster.delete(&pod.collection(), &pod.key.name, Some(&pod.uid)).await
            };
            stream::iter(&pods)
                .map(delete)
                .buffered(PARALLEL_WRITES)
                .try_collect::<Vec<_>>()
                .await?;
        }
        Ok(!self.are_marked && !pods.is_empty())
    }

    async fn stored(&self, cluster: &Cluster) -> ApiResult<Option<Meta>> {
        let Target { key, uid, .. } = &self.workload;
        let stored = cluster.get_as::<Stored>(&self.workload.collection(), &key.name).await?;
        Ok(stored.map(|stored| stored.metadata).filter(|meta| meta.uid == *uid))
    }

    /// Sets the condition, and returns whether the Pod is still preemptible or gone. The answer shows the Pod as the
    /// condition found it, so no tenant can slip a change in between, or hold this off with changes of their own.
    async fn mark(&self, pod: &Target, cluster: &Cluster) -> ApiResult<bool> {
        let set = async |status: &str| {
            let condition = json!({
                "type": DISRUPTION_TARGET, "status": status, "reason": PREEMPTION_REASON, "message": self.message(),
                "lastTransitionTime": format!("{:.0}", Timestamp::now()),
            });
            let patch = json!({"metadata": {"uid": pod.uid}, "status": {"conditions": [condition]}});
            found(
                cluster
                    .patch(
                        &pod.collection(),
                        &pod.key.name,
                        "status",
                        Change::StrategicMerge,
                        &patch,
                    )
                    .await,
            )
        };
        let is_preemptible = |text: String| Object::parse(&text).is_ok_and(|pod| has_label(&pod.meta));
        if set("True").await?.is_none_or(is_preemptible) {
            return Ok(true);
        }
        set("False").await.map(|_| false)
    }
}
