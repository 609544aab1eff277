//! The Events that tell a waiting Pod and its workload what they wait for.

use std::collections::HashMap;
use std::time::Duration;

use admitd_core::admission::violation::Violation;
use admitd_core::k8s::quota_id::QuotaId;
use admitd_quota::workload::owner_reference::ObjectId;
use admitd_quota::workload::owners::Owners;
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::Instant;

use crate::kube::{Cluster, event};

/// The API server keeps an Event for an hour.
const REPEAT_AFTER: Duration = Duration::from_secs(45 * 60);
const PAUSE: Duration = Duration::from_millis(50);
/// The most Events of one namespace in one pass, so that it cannot fill the queue.
const IN_NAMESPACE: usize = 4;
/// The number of a workload's oldest Pods that get an Event.
const PODS_TOLD: usize = 100;

/// An object's uid, with the quota and the reason that it was told of. New numbers alone are no news.
type Told = (Box<str>, Option<QuotaId>, &'static str);

pub struct WaitingEvents {
    queue: mpsc::Sender<event::Queued>,
    told: HashMap<Told, Instant>,
    in_this_pass: HashMap<String, usize>,
}

impl WaitingEvents {
    /// Also returns the task that writes them.
    pub fn new(cluster: Cluster) -> (Self, impl Future<Output = ()>) {
        let (queue, write) = event::queue(cluster, PAUSE);
        (
            Self {
                queue,
                told: HashMap::new(),
                in_this_pass: HashMap::new(),
            },
            write,
        )
    }

    pub fn begin_pass(&mut self) {
        self.in_this_pass.clear();
        self.told.retain(|_, time| time.elapsed() < REPEAT_AFTER);
    }

    /// Tells those of `objects` that do not know yet. What finds no place in the queue is left to a later pass.
    pub fn tell(&mut self, owners: Owners, objects: impl Iterator<Item = ObjectId>, obstacle: &Violation) {
        let sent = self.in_this_pass.entry(owners.namespace.into()).or_default();
        for id in objects.take(1 + PODS_TOLD) {
            let (Some(row), Some(kind)) = (owners.row(&id), owners.counted.kind(id.kind)) else {
                continue;
            };
            let news = (row.uid.clone(), obstacle.quota.clone(), obstacle.reason);
            if self.told.contains_key(&news) {
                continue;
            }
            let Some(place) = self.queue.try_reserve().ok().filter(|_| *sent < IN_NAMESPACE) else {
                return;
            };
            let resource = kind.source.resource;
            let involved = json!({
                "apiVersion": resource.api_version(), "kind": resource.kind, "namespace": owners.namespace, "name": id.name, "uid": row.uid,
            });
            let event = event::warning(involved, "admitd", "WaitingForQuota", &obstacle.message);
            place.send((owners.namespace.into(), event));
            self.told.insert(news, Instant::now());
            *sent += 1;
        }
    }
}
