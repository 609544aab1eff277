//! An Event for a denial, so that a namespace's tenants see what their controllers and pipelines were refused.

use std::collections::HashMap;
use std::time::Duration;

use admitd_core::admission::review::Request;
use admitd_core::k8s::text::clipped;
use admitd_webhooks::engine::verdict::Verdict;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep};

use crate::kube::event::{self, EVENTS};
use crate::kube::permission::Permission;
use crate::kube::{Cluster, Collection};
use crate::telemetry::summary::Summary;

/// For each replica: between two Events in one namespace, and between any two.
const PAUSE_IN_NAMESPACE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(200);
const QUEUE: usize = 50;
const MAX_NAME: usize = 253;

pub fn permissions() -> Vec<Permission> {
    vec![Permission::new(&EVENTS, &["create"])]
}

pub struct DenialEvents {
    is_on: watch::Receiver<bool>,
    queue: mpsc::Sender<(String, Value)>,
    /// When each namespace last got one, if that was just now.
    recent: Mutex<HashMap<String, Instant>>,
}

impl DenialEvents {
    /// Also returns the task that writes them.
    pub fn new(cluster: Cluster, is_on: watch::Receiver<bool>) -> (Self, impl Future<Output = ()>) {
        let (queue, mut queued) = mpsc::channel::<(String, Value)>(QUEUE);
        let write = async move {
            while let Some((namespace, event)) = queued.recv().await {
                // The denial is in the log, so a lost Event is not worth another line.
                let _ = cluster.swap(&Collection::of(&EVENTS).within(&namespace), &event).await;
                sleep(PAUSE).await;
            }
            std::future::pending().await
        };
        let recent = Mutex::default();
        (Self { is_on, queue, recent }, write)
    }

    /// What an Event would be about. `None` if there will be none.
    pub fn subject(&self, request: &Request, verdict: &Verdict) -> Option<Value> {
        let may_be_denied = !verdict.allowed() || verdict.reservation.is_some();
        if !may_be_denied || request.dry_run || request.namespace.is_empty() || !*self.is_on.borrow() {
            return None;
        }
        let kind = &request.kind;
        let api_version = format!("{}/{}", kind.group, kind.version);
        Some(json!({
            "apiVersion": clipped(api_version.trim_start_matches('/'), MAX_NAME),
            "kind": clipped(&kind.kind, MAX_NAME),
        }))
    }

    pub fn note(&self, subject: &Value, summary: &Summary, verdict: &Verdict) {
        if verdict.allowed() {
            return;
        }
        let mut recent = self.recent.lock();
        if recent
            .get(&summary.namespace)
            .is_some_and(|time| time.elapsed() < PAUSE_IN_NAMESPACE)
        {
            return;
        }
        let Ok(place) = self.queue.try_reserve() else { return };
        recent.retain(|_, time| time.elapsed() < PAUSE_IN_NAMESPACE);
        recent.insert(summary.namespace.clone(), Instant::now());
        let mut involved = subject.clone();
        involved["namespace"] = summary.namespace.as_str().into();
        involved["name"] = summary.name.as_str().into();
        let mut event = event::warning(involved, "admitd", "Denied", &verdict.denial().unwrap_or_default());
        event["metadata"] = json!({"generateName": "admitd."});
        place.send((summary.namespace.clone(), event));
    }
}
