//! Carrying out a plan. A write that fails does not stop the others.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use admitd_core::k8s::object::Meta;
use admitd_core::k8s::resource::Key;
use anyhow::Result;
use futures::{StreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};

use super::cache::hash;
use super::derived::Derived;
use super::drift;
use super::environment::Environment;
use super::plan::{Edit, Patch};
use super::recorder::{Recorder, Warning};
use super::reference::Reference;
use crate::kube::{ApiError, ApiResult, Change, Cluster, Collection, decode, found};

/// A foreign object is in none of our watches, so we look this often whether it is still there.
const FOREIGN_RECHECK: Duration = Duration::from_secs(30);

const CONCURRENCY: usize = 8;

/// What a unit's last pass found, so that a quiet pass needs no call at all.
#[derive(Default)]
pub(super) struct History {
    /// By plural and key.
    applied: HashMap<(&'static str, Key), Applied>,
    warnings: Vec<Warning>,
    pub obstacles: Obstacles,
}

/// By plural, why an object cannot be written.
pub(super) type Obstacles = BTreeMap<&'static str, String>;

/// A stored object that is as wanted.
#[derive(Clone, Copy)]
struct Applied {
    body_hash: u64,
    version: u64,
}

/// An object to apply.
pub(super) struct Desired {
    pub object: Derived,
    pub manager: &'static str,
    pub watched_version: Option<u64>,
    /// Without its CRD, only this kind is skipped.
    pub is_served: bool,
}

enum Outcome {
    Applied(Applied),
    Foreign(Box<Meta>),
    NoSuchKind,
}

pub(super) struct Writer<'a> {
    reconciler: &'static str,
    cluster: &'a Cluster,
    recorder: Recorder<'a>,
    last_pass: History,
    this_pass: &'a mut History,
    warnings: Vec<Warning>,
    first_error: Option<anyhow::Error>,
    requeue_after: Option<Duration>,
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
            cluster: &environment.cluster,
            recorder: Recorder {
                reconciler,
                environment,
            },
            last_pass: std::mem::take(history),
            this_pass: history,
            warnings,
            first_error: None,
            requeue_after: None,
        }
    }

    /// Makes the objects so. A few are written in their order, and many several at a time.
    pub async fn apply(&mut self, batch: Vec<Desired>) {
        let concurrency = if batch.len() > CONCURRENCY { CONCURRENCY } else { 1 };
        let calls: Vec<_> = batch.iter().map(|desired| self.apply_one(desired)).collect();
        let outcomes: Vec<_> = stream::iter(calls).buffered(concurrency).collect().await;
        for (desired, outcome) in batch.iter().zip(outcomes) {
            self.record(&desired.object, outcome);
        }
    }

    async fn apply_one(&self, desired: &Desired) -> ApiResult<Outcome> {
        if !desired.is_served {
            return Ok(Outcome::NoSuchKind);
        }
        let object = &desired.object;
        let body_hash = hash(&object.body);
        if let Some(applied) = self.last_pass.applied.get(&object.id())
            && applied.body_hash == body_hash
            && desired.watched_version == Some(applied.version)
        {
            return Ok(Outcome::Applied(*applied));
        }

        let Derived { resource, key, .. } = object;
        let at = Collection::of(resource).within(&key.namespace);
        let mut stored: Value = self.cluster.get_as(&at, &key.name).await?.unwrap_or_default();
        let meta = meta_of(&stored);
        if !stored.is_null() && !object.may_write(&meta, self.reconciler) {
            return Ok(Outcome::Foreign(Box::new(meta)));
        }
        if !drift::is_applied(&object.body, &stored, desired.manager) {
            // Only over what we have just seen. If that was nothing, any version fails on an
            // object that has appeared since, and none stops a create.
            let mut body = object.body.clone();
            body["metadata"]["resourceVersion"] = meta.version().max(1).to_string().into();
            let change = Change::Apply {
                manager: desired.manager,
                force: true,
            };
            stored = decode(&self.cluster.patch(&at, &key.name, "", change, &body).await?)?;
            if meta_of(&stored).version() != meta.version() {
                self.recorder.wrote("apply", resource.kind, key);
            }
        }
        if let Some(mut patch) = drift::leftovers(&object.body, &stored, &object.exclusive) {
            patch["metadata"] = json!({"resourceVersion": stored["metadata"]["resourceVersion"]});
            stored = decode(&self.cluster.patch(&at, &key.name, "", Change::Merge, &patch).await?)?;
            self.recorder.wrote("patch", resource.kind, key);
        }
        let version = meta_of(&stored).version();
        Ok(Outcome::Applied(Applied { body_hash, version }))
    }

    fn record(&mut self, object: &Derived, outcome: ApiResult<Outcome>) {
        let Derived { resource, key, .. } = object;
        let kind = resource.kind;
        match outcome {
            Ok(Outcome::Applied(applied)) => {
                self.this_pass.applied.insert(object.id(), applied);
            }
            Ok(Outcome::NoSuchKind) => {
                let obstacle = format!("the cluster has no {resource}");
                self.this_pass.obstacles.insert(resource.plural, obstacle);
            }
            Ok(Outcome::Foreign(existing)) => {
                let message = format!("{kind} {key} is not admitd's, and is left alone; delete it to have it replaced");
                if object.warns_about(&existing) {
                    self.warnings.push(Warning {
                        about: object.involved_object(&existing.uid),
                        reason: "NameTaken",
                        message: message.clone(),
                    });
                }
                self.requeue_after = Some(FOREIGN_RECHECK);
                self.this_pass.obstacles.insert(resource.plural, message);
            }
            Err(error) => {
                if !error.is_transient() {
                    self.this_pass.obstacles.insert(resource.plural, error.message.clone());
                }
                self.fail(&object.involved_object(""), &format!("write {kind} {key}"), error);
            }
        }
    }

    /// Edits may report on our objects, or let their owner go. So they wait for a pass in which the
    /// deletes worked, and whose plan knew of every obstacle.
    pub async fn delete_then_edit(&mut self, unwanted: &[Reference], edits: Vec<Edit>) {
        let mut deleted_all = true;
        for object in unwanted {
            if let Err(error) = self.delete(object).await {
                self.fail(object, "delete it", error);
                deleted_all = false;
            }
        }
        if !self.this_pass.obstacles.keys().eq(self.last_pass.obstacles.keys()) {
            self.requeue_after = Some(Duration::ZERO);
            return;
        }
        if !deleted_all {
            return;
        }
        for edit in edits {
            let result = match &edit {
                Edit::Patch(patch) => self.patch(patch).await,
                Edit::CreateIfAbsent(object) => self.create_if_absent(object).await,
            };
            if let Err(error) = result {
                self.fail(&edit.object(), "write it", error);
                return;
            }
        }
    }

    async fn delete(&self, object: &Reference) -> ApiResult<()> {
        let Reference { resource, key, uid } = object;
        let at = Collection::of(resource).within(&key.namespace);
        if self.cluster.delete(&at, &key.name, Some(uid)).await? {
            self.recorder.wrote("delete", resource.kind, key);
        }
        Ok(())
    }

    async fn patch(&self, patch: &Patch) -> ApiResult<()> {
        let Reference { resource, key, .. } = &patch.object;
        let at = Collection::of(resource).within(&key.namespace);
        let call = self
            .cluster
            .patch(&at, &key.name, patch.subresource, patch.change, &patch.body);
        if found(call.await)?.is_some() {
            self.recorder.wrote("patch", resource.kind, key);
        }
        Ok(())
    }

    async fn create_if_absent(&self, object: &Derived) -> ApiResult<()> {
        let Derived { resource, key, .. } = object;
        let at = Collection::of(resource).within(&key.namespace);
        if self.cluster.get(&at.clone().metadata(), &key.name).await?.is_none() {
            self.cluster.swap(&at, &object.body).await?;
            self.recorder.wrote("create", resource.kind, key);
        }
        Ok(())
    }

    /// Emits the new Events. Returns the first failure, or when to look again.
    pub async fn finish(self) -> Result<Option<Duration>> {
        for warning in self.warnings {
            let is_emitted = self.last_pass.warnings.contains(&warning) || self.recorder.emit(&warning).await;
            if is_emitted {
                self.this_pass.warnings.push(warning);
            }
        }
        match self.first_error {
            Some(error) => Err(error),
            None => Ok(self.requeue_after),
        }
    }

    fn fail(&mut self, about: &Reference, action: &str, error: ApiError) {
        if !error.is_transient() {
            self.warnings.push(Warning {
                about: about.clone(),
                reason: "WriteFailed",
                message: format!("cannot {action}: {error}"),
            });
        }
        if self.first_error.is_none() {
            let context = format!("{} {}: cannot {action}", about.resource.kind, about.key);
            self.first_error = Some(anyhow::Error::new(error).context(context));
        }
    }
}

fn meta_of(object: &Value) -> Meta {
    Meta::deserialize(&object["metadata"]).unwrap_or_default()
}
