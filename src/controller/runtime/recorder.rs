//! Making a reconciler's work known: Events, the log and the count of writes.

use admitd_core::k8s::resource::Key;
use serde_json::{Value, json};
use tracing::{info, warn};

use super::cache::hash;
use super::environment::Environment;
use super::reference::Reference;
use crate::kube::Collection;
use crate::kube::event::{self, EVENTS};

/// A Warning Event.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Warning {
    pub about: Reference,
    pub reason: &'static str,
    pub message: String,
}

pub(super) struct Recorder<'a> {
    pub reconciler: &'static str,
    pub environment: &'a Environment,
}

impl Recorder<'_> {
    pub fn wrote(&self, verb: &'static str, kind: &str, key: &Key) {
        info!(
            reconciler = self.reconciler,
            verb,
            kind,
            object = key.to_string(),
            "wrote"
        );
        let labels = [("reconciler", self.reconciler), ("verb", verb)];
        self.environment.metrics.reconcile_writes.get_or_create(&labels).inc();
    }

    /// Creates the Event. Returns false if that is worth trying again.
    pub async fn emit(&self, warning: &Warning) -> bool {
        let Reference { resource, key, .. } = &warning.about;
        warn!(
            reconciler = self.reconciler,
            kind = resource.kind,
            object = key.to_string(),
            reason = warning.reason,
            detail = warning.message,
            "event"
        );
        let namespace = if key.namespace.is_empty() {
            "default"
        } else {
            &key.namespace
        };
        let events = Collection::of(&EVENTS).within(namespace);
        match self.environment.cluster.swap(&events, &self.event(warning)).await {
            Ok(_) => true,
            Err(error) => error.is_conflict() || !error.is_transient(),
        }
    }

    fn event(&self, warning: &Warning) -> Value {
        let Warning { about, reason, message } = warning;
        let Reference { resource, key, uid } = about;
        // The same name after a restart, so that the Event is not repeated.
        let name = format!("admitd.{:016x}", hash((resource.kind, key, uid, reason, message)));
        let involved = json!({
            "apiVersion": resource.api_version(),
            "kind": resource.kind,
            "namespace": key.namespace,
            "name": key.name,
            "uid": uid,
        });
        let mut event = event::warning(involved, &format!("admitd/{}", self.reconciler), reason, message);
        event["metadata"] = json!({"name": name});
        event
    }
}
