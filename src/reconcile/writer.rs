//! Carrying out a plan. A write that fails does not stop the others.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use admitd_webhooks::object::Meta;
use admitd_webhooks::resource::Key;
use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};
use tracing::{info, warn};

use super::declaration::EVENTS;
use super::plan::{Edit, Warning};
use super::{Derived, Environment, LABEL, Output, Reference, drift};
use crate::cluster::{ApiError, ApiResult, Change, Collection, decode, found};

/// A foreign object is in none of our watches, so we look this often whether it is still there.
const FOREIGN_RECHECK: Duration = Duration::from_secs(30);

/// What a unit's last pass found, so that a quiet pass needs no call at all.
#[derive(Default)]
pub(super) struct History {
    /// By plural and key: a hash of what was wanted, and the version that had it.
    in_order: HashMap<(&'static str, Key), (u64, u64)>,
    warnings: Vec<Warning>,
}

pub(super) struct Writer<'a> {
    reconciler: &'static str,
    environment: &'a Environment,
    before: History,
    history: &'a mut History,
    warnings: Vec<Warning>,
    failure: Option<anyhow::Error>,
    met_foreign: bool,
}

fn hash(value: impl std::hash::Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

fn meta_of(object: &Value) -> Meta {
    Meta::deserialize(&object["metadata"]).unwrap_or_default()
}

impl<'a> Writer<'a> {
    pub fn new(
        reconciler: &'static str,
        environment: &'a Environment,
        history: &'a mut History,
        warnings: Vec<Warning>,
    ) -> Self {
        Self {
            reconciler,
            environment,
            before: std::mem::take(history),
            history,
            warnings,
            failure: None,
            met_foreign: false,
        }
    }

    /// Makes `object` so. `seen` is its version in our watch.
    pub async fn apply(&mut self, object: Derived, output: &Output, seen: Option<u64>) {
        let object = object.labels(output.is_marked.then_some((LABEL, self.reconciler)));
        let (slot, wanted) = ((object.resource.plural, object.key.clone()), hash(&object.body));
        let version = match self.before.in_order.get(&slot) {
            Some(&(hash, version)) if (hash, Some(version)) == (wanted, seen) => Ok(Some(version)),
            _ => self.settle(&object, output.manager).await,
        };
        match version {
            Ok(version) => self.history.in_order.extend(version.map(|version| (slot, (wanted, version)))),
            Err(error) => {
                let itself = Reference { resource: object.resource, key: object.key.clone(), uid: String::new() };
                self.fail(
                    object.owners.first().unwrap_or(&itself),
                    &format!("write {} {}", object.resource.kind, object.key),
                    error,
                );
            }
        }
    }

    /// Returns the version that is as wanted, or `None` if the name is someone else's.
    async fn settle(&mut self, object: &Derived, manager: &'static str) -> ApiResult<Option<u64>> {
        let Derived { resource, key, body, .. } = object;
        let (cluster, at) = (&self.environment.cluster, Collection::of(resource).within(&key.namespace));
        let mut stored = cluster.get_as::<Value>(&at, &key.name).await?.unwrap_or_default();
        let meta = meta_of(&stored);
        if !stored.is_null() && !object.claims(&meta, self.reconciler) {
            let about = object.owners.first().cloned().unwrap_or(Reference {
                resource: *resource,
                key: key.clone(),
                uid: meta.uid,
            });
            let message =
                format!("{} {key} is not admitd's, and is left alone; delete it to have it replaced", resource.kind);
            self.warnings.extend((!object.yields_quietly).then_some(Warning { about, reason: "NameTaken", message }));
            self.met_foreign = true;
            return Ok(None);
        }
        if !drift::is_applied(body, &stored, manager) {
            // Only over what we have just seen. If that was nothing, any version fails on an
            // object that has appeared since, and none stops a create.
            let mut body = body.clone();
            body["metadata"]["resourceVersion"] = meta.version().max(1).to_string().into();
            stored = decode(&cluster.patch(&at, &key.name, "", Change::Apply { manager, force: true }, &body).await?)?;
            if meta_of(&stored).version() != meta.version() {
                self.wrote("apply", resource.kind, key);
            }
        }
        if let Some(mut patch) = drift::leftovers(body, &stored, &object.exclusive) {
            patch["metadata"] = json!({"resourceVersion": stored["metadata"]["resourceVersion"]});
            stored = decode(&cluster.patch(&at, &key.name, "", Change::Merge, &patch).await?)?;
            self.wrote("patch", resource.kind, key);
        }
        Ok(Some(meta_of(&stored).version()))
    }

    pub async fn delete(&mut self, output: &Output, meta: &Meta) {
        let (resource, key) = (*output.resource(), meta.key());
        match self
            .environment
            .cluster
            .delete(&Collection::of(&resource).within(&key.namespace), &key.name, Some(&meta.uid))
            .await
        {
            Ok(true) => self.wrote("delete", resource.kind, &key),
            Ok(false) => {}
            Err(error) => self.fail(&Reference { resource, key, uid: meta.uid.clone() }, "delete it", error),
        }
    }

    pub async fn edit(&mut self, Edit { object, subresource, how, body }: Edit) {
        let at = Collection::of(&object.resource).within(&object.key.namespace);
        match found(self.environment.cluster.patch(&at, &object.key.name, subresource, how, &body).await) {
            Ok(written) => written.into_iter().for_each(|_| self.wrote("patch", object.resource.kind, &object.key)),
            Err(error) => self.fail(&object, "update it", error),
        }
    }

    /// Emits the new Events. Returns the first failure, or when to look again.
    pub async fn finish(mut self) -> Result<Option<Duration>> {
        for warning in std::mem::take(&mut self.warnings) {
            if self.before.warnings.contains(&warning) || self.emit(&warning).await {
                self.history.warnings.push(warning);
            }
        }
        self.failure.map_or(Ok(self.met_foreign.then_some(FOREIGN_RECHECK)), Err)
    }

    async fn emit(&self, Warning { about, reason, message }: &Warning) -> bool {
        let Reference { resource, key, uid } = about;
        warn!(
            reconciler = self.reconciler,
            kind = resource.kind,
            object = key.to_string(),
            reason,
            detail = message,
            "event"
        );
        let now = format!("{:.0}", jiff::Timestamp::now());
        let event = json!({
            // The same name after a restart, so that the Event is not repeated.
            "metadata": {"name": format!("admitd.{:016x}", hash((resource.kind, key, uid, reason, message)))},
            "involvedObject": {"apiVersion": resource.api_version(), "kind": resource.kind, "namespace": key.namespace, "name": key.name, "uid": uid},
            "type": "Warning",
            "reason": reason,
            "message": message.chars().take(1000).collect::<String>(),
            "source": {"component": format!("admitd/{}", self.reconciler)},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        let at = Collection::of(&EVENTS).within(if key.namespace.is_empty() { "default" } else { &key.namespace });
        self.environment
            .cluster
            .swap(&at, &event)
            .await
            .err()
            .is_none_or(|error| error.is_conflict() || !error.is_transient())
    }

    fn wrote(&self, verb: &'static str, kind: &str, key: &Key) {
        info!(reconciler = self.reconciler, verb, kind, object = key.to_string(), "wrote");
        self.environment
            .metrics
            .reconcile_writes
            .get_or_create(&[("reconciler", self.reconciler), ("verb", verb)])
            .inc();
    }

    fn fail(&mut self, about: &Reference, action: &str, error: ApiError) {
        if !error.is_transient() {
            self.warnings.push(Warning {
                about: about.clone(),
                reason: "WriteFailed",
                message: format!("cannot {action}: {error}"),
            });
        }
        self.failure.get_or_insert(
            anyhow::Error::new(error).context(format!("{} {}: cannot {action}", about.resource.kind, about.key)),
        );
    }
}
