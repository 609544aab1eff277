//! The status of each ClusterGPUQuota.
//!
//! One workload changes what is `available` in every quota of its tree, so those writes have a queue of their own.

use admitd_webhooks::k8s::resource::Key;
use admitd_webhooks::quota::cluster_quota::{ClusterQuota, ClusterQuotaStatus};
use admitd_webhooks::view::{Projection, Source, View};
use serde_json::json;

use super::backlog::Backlog;
use super::{Publisher, pause};

/// For each queue, in each period.
const WRITES: usize = 5;

/// A quota whose status differs from the view.
struct Outdated {
    uid: String,
    wanted: ClusterQuotaStatus,
    only_in_room: bool,
}

#[derive(Default)]
struct Queues {
    /// The usage's revision, and the newest version of a quota, when they were last filled.
    filled_at: Option<(u64, u64)>,
    changed: Backlog,
    changed_in_room: Backlog,
}

pub(super) async fn keep(publisher: Publisher<'_>) {
    let mut queues = Queues::default();
    loop {
        queues.fill(&publisher.live.read().view);
        let mut has_failed = false;
        for backlog in [&mut queues.changed, &mut queues.changed_in_room] {
            let batch = next_batch(backlog, &publisher.live.read().view);
            for (key, Outdated { uid, wanted, .. }) in batch {
                let outcome = publisher
                    .apply_status(&ClusterQuota::RESOURCE, &key, &uid, json!(wanted), true)
                    .await;
                if outcome.is_err() {
                    backlog.push(&key.name);
                    has_failed = true;
                }
            }
        }
        pause(has_failed).await;
    }
}

impl Queues {
    fn fill(&mut self, view: &View) {
        let (Some(usage), Some(table)) = (view.reliable_usage(), view.store().table(&Source::of::<ClusterQuota>()))
        else {
            self.filled_at = None;
            return;
        };
        let now = Some((usage.revision(), table.newest()));
        if std::mem::replace(&mut self.filled_at, now) == now {
            return;
        }
        for (key, _) in table.rows() {
            match outdated(&key, view) {
                Some(quota) if quota.only_in_room => self.changed_in_room.push(&key.name),
                Some(_) => self.changed.push(&key.name),
                None => {}
            }
        }
    }
}

fn next_batch(backlog: &mut Backlog, view: &View) -> Vec<(Key, Outdated)> {
    if view.reliable_usage().is_none() {
        return Vec::new();
    }
    let keys = std::iter::from_fn(|| backlog.pop()).map(|name| Key::new("", &name));
    let with_status = |key| outdated(&key, view).map(|quota| (key, quota));
    keys.filter_map(with_status).take(WRITES).collect()
}

fn outdated(key: &Key, view: &View) -> Option<Outdated> {
    let (uid, stored) = ClusterQuota::stored_status(&key.name, view.store())?;
    let wanted = view.usage()?.summary(key)?.status();
    if *stored == wanted {
        return None;
    }
    let mut with_room = stored.clone();
    with_room.available = wanted.available.clone();
    Some(Outdated {
        uid: uid.into(),
        only_in_room: with_room == wanted,
        wanted,
    })
}
