//! Carrying out a plan. A write that fails does not stop the others.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use admitd_webhooks::k8s::object::Meta;
use admitd_webhooks::k8s::resource::Key;
use anyhow::Result;
use futures::StreamExt;
use serde::Deserialize;
use serde_json::{Value, json};
use tracing::{info, warn};

use super::declaration::EVENTS;
use super::cache::hash;
use super::plan::{Edit, Warning};
use super::{Derived, Environment, LABEL, Output, Reference, drift};
use crate::kube::{ApiError, ApiResult, Change, Collection, decode, found};

/// A foreign object is in none of our watches, so we look this often whether it is still there.
const FOREIGN_RECHECK: Duration = Duration::from_secs(30);

const CONCURRENCY: usize = 8;

/// What a unit's last pass found, so that a quiet pass needs no call at all.
#[derive(Default)]
pub(super) struct History {
    /// By plural and key: a hash of what was wanted, and the version that had it.
    in_order: HashMap<(&'static str, Key), (u64, u64)>,
    warnings: Vec<Warning>,
    pub obstacles: Obstacles,
}

/// By plural, why an object cannot be written.
pub(super) type Obstacles = BTreeMap<&'static str, String>;

/// An object to apply.
pub(super) struct Job<'a> {
    pub object: Derived,
    pub output: &'a Output,
    /// Its version in our watch.
    pub seen: Option<u64>,
    /// Without its CRD, only this kind is skipped.
    pub is_served: bool,
}

enum Settled {
    /// This version is as wanted.
    At(u64),
    Foreign(Box<Meta>),
    NoSuchKind,
}

pub(super) struct Writer<'a> {
    reconciler: &'static str,
    environment: &'a Environment,
    before: History,
    history: &'a mut History,
    warnings: Vec<Warning>,
    failure: Option<anyhow::Error>,
    again_after: Option<Duration>,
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
            again_after: None,
        }
    }

    /// Makes the objects so. A few are written in their order, and many several at a time.
    pub async fn apply(&mut self, jobs: Vec<Job<'_>>) {
        let width = if jobs.len() > CONCURRENCY { CONCURRENCY } else { 1 };
        let settling: Vec<_> = jobs.into_iter().map(|job| self.settle_unless_known(job)).collect();
        for (object, wanted, settled) in futures::stream::iter(settling)
            .buffered(width)
            .collect::<Vec<_>>()
            .await
        {
            let Derived {
                resource, key, owners, ..
            } = &object;
            let about = |uid| {
                owners.first().cloned().unwrap_or(Reference {
                    resource: *resource,
                    key: key.clone(),
                    uid,
                })
            };
            let obstacle = match settled {
                Ok(Settled::At(version)) => {
                    self.history
                        .in_order
                        .insert((resource.plural, key.clone()), (wanted, version));
                    continue;
                }
                Ok(Settled::NoSuchKind) => format!("the cluster has no {resource}"),
                Ok(Settled::Foreign(meta)) => {
                    let message = format!(
                        "{} {key} is not admitd's, and is left alone; delete it to have it replaced",
                        resource.kind
                    );
                    if object.minds(&meta) {
                        self.warnings.push(Warning {
                            about: about(meta.uid),
                            reason: "NameTaken",
                            message: message.clone(),
                        });
                    }
                    self.again_after = Some(FOREIGN_RECHECK);
                    message
                }
                Err(error) => {
                    self.fail(
                        &about(String::new()),
                        &format!("write {} {key}", resource.kind),
                        error.clone(),
                    );
                    if error.is_transient() {
                        continue;
                    }
                    error.message
                }
            };
            self.history.obstacles.insert(resource.plural, obstacle);
        }
    }

    async fn settle_unless_known(
        &self,
        Job {
            object,
            output,
            seen,
            is_served,
        }: Job<'_>,
    ) -> (Derived, u64, ApiResult<Settled>) {
        let object = object.labels(output.is_marked.then_some((LABEL, self.reconciler)));
        let wanted = hash(&object.body);
        let settled = match self.before.in_order.get(&(object.resource.plural, object.key.clone())) {
            _ if !is_served => Ok(Settled::NoSuchKind),
            Some(&(hash, version)) if (hash, Some(version)) == (wanted, seen) => Ok(Settled::At(version)),
            _ => self.settle(&object, output.manager).await,
        };
        (object, wanted, settled)
    }

    async fn settle(&self, object: &Derived, manager: &'static str) -> ApiResult<Settled> {
        let Derived {
            resource, key, body, ..
        } = object;
        let (cluster, at) = (
            &self.environment.cluster,
            Collection::of(resource).within(&key.namespace),
        );
        let mut stored = cluster.get_as::<Value>(&at, &key.name).await?.unwrap_or_default();
        let meta = meta_of(&stored);
        if !stored.is_null() && !object.claims(&meta, self.reconciler) {
            return Ok(Settled::Foreign(meta.into()));
        }
        if !drift::is_applied(body, &stored, manager) {
            // Only over what we have just seen. If that was nothing, any version fails on an
            // object that has appeared since, and none stops a create.
            let mut body = body.clone();
            body["metadata"]["resourceVersion"] = meta.version().max(1).to_string().into();
            stored = decode(
                &cluster
                    .patch(&at, &key.name, "", Change::Apply { manager, force: true }, &body)
                    .await?,
            )?;
            if meta_of(&stored).version() != meta.version() {
                self.wrote("apply", resource.kind, key);
            }
        }
        if let Some(mut patch) = drift::leftovers(body, &stored, &object.exclusive) {
            patch["metadata"] = json!({"resourceVersion": stored["metadata"]["resourceVersion"]});
            stored = decode(&cluster.patch(&at, &key.name, "", Change::Merge, &patch).await?)?;
            self.wrote("patch", resource.kind, key);
        }
        Ok(Settled::At(meta_of(&stored).version()))
    }

    /// Edits may report on our objects, or let their owner go. So they wait for a pass in which the
    /// deletes worked, and whose plan knew of every obstacle.
    pub async fn delete_then_edit(&mut self, unwanted: &[(&Output, Meta)], edits: Vec<Edit>) {
        let mut is_clear = true;
        for (output, meta) in unwanted {
            let (resource, key) = (*output.resource(), meta.key());
            let at = Collection::of(&resource).within(&key.namespace);
            match self.environment.cluster.delete(&at, &key.name, Some(&meta.uid)).await {
                Ok(true) => self.wrote("delete", resource.kind, &key),
                Ok(false) => {}
                Err(error) => {
                    self.fail(&Reference::to(resource, meta), "delete it", error);
                    is_clear = false;
                }
            }
        }
        if !self.history.obstacles.keys().eq(self.before.obstacles.keys()) {
            self.again_after = Some(Duration::ZERO);
            return;
        }
        for edit in edits.into_iter().filter(|_| is_clear) {
            if let Err((object, error)) = self.edit(edit).await {
                return self.fail(&object, "write it", error);
            }
        }
    }

    async fn edit(&self, edit: Edit) -> Result<(), (Reference, ApiError)> {
        let cluster = &self.environment.cluster;
        let (verb, object, written) = match edit {
            Edit::Patch {
                object,
                subresource,
                how,
                body,
            } => {
                let at = Collection::of(&object.resource).within(&object.key.namespace);
                let written = found(cluster.patch(&at, &object.key.name, subresource, how, &body).await);
                ("patch", object, written)
            }
            Edit::CreateIfAbsent(Derived {
                resource, key, body, ..
            }) => {
                let at = Collection::of(&resource).within(&key.namespace);
                let written = match cluster.get(&at.clone().metadata(), &key.name).await {
                    Ok(None) => cluster.swap(&at, &body).await.map(Some),
                    present => present.map(|_| None),
                };
                (
                    "create",
                    Reference {
                        resource,
                        key,
                        uid: String::new(),
                    },
                    written,
                )
            }
        };
        if written.map_err(|error| (object.clone(), error))?.is_some() {
            self.wrote(verb, object.resource.kind, &object.key);
        }
        Ok(())
    }

    /// Emits the new Events. Returns the first failure, or when to look again.
    pub async fn finish(mut self) -> Result<Option<Duration>> {
        for warning in std::mem::take(&mut self.warnings) {
            if self.before.warnings.contains(&warning) || self.emit(&warning).await {
                self.history.warnings.push(warning);
            }
        }
        self.failure.map_or(Ok(self.again_after), Err)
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
        let at = Collection::of(&EVENTS).within(if key.namespace.is_empty() {
            "default"
        } else {
            &key.namespace
        });
        self.environment
            .cluster
            .swap(&at, &event)
            .await
            .err()
            .is_none_or(|error| error.is_conflict() || !error.is_transient())
    }

    fn wrote(&self, verb: &'static str, kind: &str, key: &Key) {
        info!(
            reconciler = self.reconciler,
            verb,
            kind,
            object = key.to_string(),
            "wrote"
        );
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
