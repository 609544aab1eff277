//! An Event for a denial, so that a namespace's tenants see what their controllers and pipelines were refused.

use std::collections::HashMap;
use std::time::Duration;

use admitd_core::admission::review::Request;
use admitd_core::k8s::text::clipped;
use admitd_quota::workload::kinds::table::TABLE;
use admitd_webhooks::engine::verdict::Verdict;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use tokio::time::Instant;

use crate::kube::Cluster;
use crate::kube::event::{self, EVENTS};
use crate::kube::permission::Permission;
use crate::telemetry::summary::Summary;

/// For each replica: between two Events in one namespace, and between any two.
const PAUSE_IN_NAMESPACE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(200);
const MAX_NAME: usize = 253;

pub fn permissions() -> Vec<Permission> {
    vec![Permission::new(&EVENTS, &["create"])]
}

pub struct DenialEvents {
    is_on: watch::Receiver<bool>,
    queue: mpsc::Sender<event::Queued>,
    /// When each namespace last got one, if that was just now.
    recent: Mutex<HashMap<String, Instant>>,
}

impl DenialEvents {
    /// Also returns the task that writes them.
    pub fn new(cluster: Cluster, is_on: watch::Receiver<bool>) -> (Self, impl Future<Output = ()>) {
        let (queue, write) = event::queue(cluster, PAUSE);
        let recent = Mutex::default();
        (Self { is_on, queue, recent }, write)
    }

    /// What an Event would be about. `None` if there will be none.
    pub fn subject(&self, request: &Request, verdict: &Verdict) -> Option<Value> {
        let may_be_denied = verdict.refusals().next().is_some() || verdict.reservation.is_some();
        if !may_be_denied || request.dry_run || request.namespace.is_empty() || !*self.is_on.borrow() {
            return None;
        }
        // The Event of a `/scale` belongs on its workload.
        let scaled = TABLE
            .iter()
            .find(|row| request.sub_resource == "scale" && request.is_for(row.resource));
        let (api_version, kind) = match scaled {
            Some(row) => (row.resource.api_version(), row.resource.kind),
            None => (
                format!("{}/{}", request.kind.group, request.kind.version),
                &*request.kind.kind,
            ),
        };
        // `kubectl describe` finds an object's Events by its uid.
        let stored = request.old_object.as_ref().and_then(|old| old.as_ref().ok());
        Some(json!({
            "apiVersion": clipped(api_version.trim_start_matches('/'), MAX_NAME),
            "kind": clipped(kind, MAX_NAME),
            "uid": stored.map(|stored| clipped(&stored.meta.uid, MAX_NAME)),
        }))
    }

    pub fn note(&self, subject: &Value, summary: &Summary, verdict: &Verdict) {
        let Some(first) = verdict.refusals().next() else { return };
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
        let event = match verdict.denial() {
            Some(denial) => event::warning(involved, "admitd", "Denied", &denial),
            None => event::warning(involved, "admitd", "Reduced", &first.to_string()),
        };
        place.send((summary.namespace.clone(), event));
    }
}
