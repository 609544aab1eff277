//! The status of each ClusterGPUQuota.
//!
//! One workload changes what is `available` in every quota of its tree, so those writes have a lane of their own.

use admitd_core::k8s::quota_id::QuotaId;
use admitd_core::k8s::resource::Key;
use admitd_core::store::{Projection, Source};
use admitd_quota::api::cluster_gpu_quota::{ClusterGpuQuota, ClusterGpuQuotaStatus};
use admitd_quota::usage::UsageView;
use admitd_webhooks::view::View;
use serde_json::{Value, json};

use super::{Publisher, pause};
use crate::quota::queue::PacedQueue;

/// The most writes for each lane in each period.
const WRITES: usize = 5;

/// A quota whose status differs from the view.
struct Outdated {
    uid: String,
    wanted: ClusterGpuQuotaStatus,
    lane: Lane,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Lane {
    Changed,
    /// Only `available` and `spare` have changed.
    ChangedAvailable,
}

#[derive(Default)]
struct Queues {
    /// The usage's revision, and the newest version of a quota, when they were last filled.
    filled_at: Option<(u64, u64)>,
    quotas: PacedQueue<Key, Lane>,
}

pub(super) async fn keep(publisher: Publisher<'_>) {
    let mut queues = Queues::default();
    loop {
        queues.fill(&publisher.live.read().view);
        let mut has_failed = false;
        for lane in [Lane::Changed, Lane::ChangedAvailable] {
            let batch = queues.next_batch(lane, &publisher.live.read().view);
            for (key, Outdated { uid, wanted, .. }) in batch {
                let outcome = publisher
                    .apply_status(
                        &ClusterGpuQuota::RESOURCE,
                        &key,
                        &uid,
                        without_empty_maps(&wanted),
                        true,
                    )
                    .await;
                if outcome.is_err() {
                    queues.quotas.push(lane, key);
                    has_failed = true;
                }
            }
        }
        pause(has_failed).await;
    }
}

/// To an apply, an empty map in place of one that had fields means null, which the CRD's schema refuses.
fn without_empty_maps(status: &ClusterGpuQuotaStatus) -> Value {
    let mut status = json!(status);
    if let Value::Object(fields) = &mut status {
        fields.retain(|_, value| *value != json!({}));
    }
    status
}

impl Queues {
    fn fill(&mut self, view: &View) {
        let (Some(UsageView { usage, .. }), Some(table)) = (
            view.reliable_usage(),
            view.store().table(&Source::of::<ClusterGpuQuota>()),
        ) else {
            self.filled_at = None;
            return;
        };
        let now = Some((usage.revision(), table.newest()));
        if std::mem::replace(&mut self.filled_at, now) == now {
            return;
        }
        for (key, _) in table.rows() {
            if let Some(quota) = outdated(&key, view) {
                self.quotas.push(quota.lane, key);
            }
        }
    }

    fn next_batch(&mut self, lane: Lane, view: &View) -> Vec<(Key, Outdated)> {
        if view.reliable_usage().is_none() {
            return Vec::new();
        }
        let keys = std::iter::from_fn(|| self.quotas.pop(lane));
        let with_status = |key| outdated(&key, view).map(|quota| (key, quota));
        keys.filter_map(with_status).take(WRITES).collect()
    }
}

fn outdated(key: &Key, view: &View) -> Option<Outdated> {
    let (uid, generation, stored) = ClusterGpuQuota::stored_status(&key.name, view.store())?;
    let mut wanted = view.usage_view()?.summary(&QuotaId::of(key))?.status();
    wanted.observed_generation = Some(generation);
    if *stored == wanted {
        return None;
    }
    let mut with_room = stored.clone();
    with_room.available = wanted.available.clone();
    with_room.spare = wanted.spare.clone();
    Some(Outdated {
        uid: uid.into(),
        lane: if with_room == wanted {
            Lane::ChangedAvailable
        } else {
            Lane::Changed
        },
        wanted,
    })
}
