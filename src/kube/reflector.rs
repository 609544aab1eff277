//! Keeping one table up to date: list, watch, and list again when the watch cannot go on.
//!
//! `kube`'s watcher hides the versions of lists and bookmarks, which the ledger needs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use admitd_webhooks::k8s::resource::Key;
use admitd_webhooks::view::{Row, Source, Update};
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use tracing::{info, warn};

use super::list::EventType;
use super::{ApiError, ApiResult, CRDS, Cluster, Collection, decode, found};
use crate::telemetry::metrics::Metrics;

/// How long a table that was in sync is still trusted while the API server cannot be reached.
const GRACE: Duration = Duration::from_secs(60);
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LAST_RETRY: Duration = Duration::from_secs(2);

/// The task that feeds one source. It ends when this is dropped.
pub struct Reflector {
    progress: Arc<Progress>,
    task: AbortOnDropHandle<()>,
}

/// Relists are numbered, so that a caller can wait for one that began after it asked.
struct Progress {
    asked: watch::Sender<u64>,
    done: watch::Sender<u64>,
    last_contact: Mutex<Instant>,
}

impl Reflector {
    pub fn start(
        cluster: Cluster,
        source: Source,
        collection: Collection,
        metrics: Arc<Metrics>,
        sink: impl Fn(Update) + Send + Sync + 'static,
    ) -> Self {
        let progress = Arc::new(Progress {
            asked: watch::Sender::new(0),
            done: watch::Sender::new(0),
            last_contact: Mutex::new(Instant::now()),
        });
        let task = Task {
            cluster,
            source,
            collection,
            metrics,
            sink: Box::new(sink),
            progress: progress.clone(),
        };
        Self {
            progress,
            task: AbortOnDropHandle::new(tokio::spawn(task.run())),
        }
    }

    /// Asks for a fresh list. The future ends once one has been applied.
    pub fn relist(&self) -> impl Future<Output = ()> + use<> {
        let (mut ticket, mut done) = (0, self.progress.done.subscribe());
        self.progress.asked.send_modify(|asked| {
            *asked += 1;
            ticket = *asked;
        });
        async move { drop(done.wait_for(|&done| done >= ticket).await) }
    }

    /// How long ago the API server last showed that the table is current. Quiet is not dead.
    pub fn staleness(&self) -> Duration {
        self.progress.last_contact.lock().elapsed()
    }

    /// Only a panic ends its task.
    pub fn has_died(&self) -> bool {
        self.task.is_finished()
    }
}

struct Task {
    cluster: Cluster,
    source: Source,
    collection: Collection,
    metrics: Arc<Metrics>,
    sink: Box<dyn Fn(Update) + Send + Sync>,
    progress: Arc<Progress>,
}

impl Task {
    async fn run(self) {
        let mut asked = self.progress.asked.subscribe();
        let (mut pause, mut was_listed, mut complaint) = (FIRST_RETRY, false, None);
        let resource = self.source.resource;
        loop {
            let (ticket, started) = (*asked.borrow_and_update(), Instant::now());
            let failure = match self.list().await {
                Ok(listed) => {
                    was_listed = true;
                    self.progress.done.send_replace(ticket);
                    if complaint.take().is_some() {
                        info!(%resource, "listed again");
                    }
                    tokio::select! {
                        ended = self.follow(listed) => ended.err(),
                        _ = asked.changed() => continue,
                    }
                }
                Err(error) => {
                    let trusted =
                        was_listed && error.is_transient() && self.progress.last_contact.lock().elapsed() < GRACE;
                    if !trusted {
                        (self.sink)(Update::Failed(error.to_string()));
                    }
                    Some(error)
                }
            };
            if let Some(error) = failure {
                self.metrics
                    .watch_errors
                    .get_or_create(&[("resource", resource.to_string())])
                    .inc();
                if complaint.replace(error.code) != Some(error.code) {
                    warn!(%resource, error = error.message, "cannot list or watch; retrying");
                }
            }
            pause = if started.elapsed() > 5 * LAST_RETRY {
                FIRST_RETRY
            } else {
                (pause * 2).min(LAST_RETRY)
            };
            let _ = tokio::time::timeout(pause.mul_f32(0.5 + fastrand::f32() / 2.0), asked.changed()).await;
        }
    }

    async fn list(&self) -> ApiResult<Option<(Collection, u64)>> {
        let listed = list_into(&self.cluster, &self.source, &self.collection, |text| self.row(text)).await?;
        self.touch();
        let (update, position) = match listed {
            Some((collection, rows, version)) => (Update::List(rows, version), Some((collection, version))),
            None => (Update::Absent, None),
        };
        (self.sink)(update);
        Ok(position)
    }

    /// Returns when it is time to list again.
    async fn follow(&self, listed: Option<(Collection, u64)>) -> ApiResult<()> {
        let Some((collection, mut version)) = listed else {
            return self.await_crd().await;
        };
        loop {
            let (from, started) = (version, Instant::now());
            let on_event = |event, text: &str| {
                version = self.apply(event, text).unwrap_or(version);
                true
            };
            self.cluster.watch(&collection, from, on_event).await?;
            self.touch();
            if started.elapsed() < FIRST_RETRY {
                tokio::time::sleep(FIRST_RETRY).await;
            }
        }
    }

    /// Returns when the missing CRD may have come.
    async fn await_crd(&self) -> ApiResult<()> {
        let (crds, name) = (Collection::of(&CRDS).metadata(), self.source.resource.to_string());
        // If it is there but not served yet, or we may not look, the caller's retries poll for it.
        while let Ok((None, version)) = self.cluster.observe(&crds, &name).await {
            self.touch();
            self.cluster.changed(&crds, &name, version).await;
        }
        Ok(())
    }

    fn apply(&self, event: EventType, text: &str) -> Option<u64> {
        self.touch();
        let (key, row) = if event == EventType::Added || event == EventType::Modified {
            self.row(text)?
        } else {
            self.source.row(text).ok()?
        };
        let version = row.version;
        (self.sink)(match event {
            EventType::Added | EventType::Modified => Update::Put(key, row),
            EventType::Deleted => Update::Delete(key, version),
            EventType::Bookmark | EventType::Error => Update::Bookmark(version),
        });
        Some(version)
    }

    fn row(&self, text: &str) -> Option<(Key, Row)> {
        let read = self.source.row(text);
        let (object, fault) = match &read {
            Ok((key, row)) => (Some(key), row.fault()),
            Err(fault) => (None, Some(fault)),
        };
        if let Some(fault) = fault {
            let (resource, object) = (self.source.resource.to_string(), object.map(Key::to_string));
            warn!(
                resource,
                object,
                fault = fault.to_string(),
                "cannot read a stored object"
            );
            self.metrics.undecodable.get_or_create(&[("resource", resource)]).inc();
        }
        read.ok()
    }

    fn touch(&self) {
        *self.progress.last_contact.lock() = Instant::now();
    }
}

/// Lists `collection` in a version that `source` can read. `None` means that the cluster has none.
pub async fn list_into<T>(
    cluster: &Cluster,
    source: &Source,
    collection: &Collection,
    convert: impl Fn(&str) -> Option<T>,
) -> Result<Option<(Collection, Vec<T>, u64)>, ApiError> {
    for version in readable_versions(cluster, source).await {
        let (collection, mut rows) = (collection.clone().version(version), Vec::new());
        if let Some(at) = found(
            cluster
                .list(&collection, |page| rows.extend(page.items().filter_map(&convert)))
                .await,
        )? {
            return Ok(Some((collection, rows, at)));
        }
    }
    Ok(None)
}

/// The storage version first: a dead conversion webhook fails lists of the others.
async fn readable_versions(cluster: &Cluster, source: &Source) -> Vec<&'static str> {
    #[derive(Deserialize)]
    struct Crd {
        spec: Spec,
    }
    #[derive(Deserialize)]
    struct Spec {
        versions: Vec<Version>,
    }
    #[derive(Deserialize)]
    struct Version {
        name: String,
        storage: bool,
    }

    let mut versions = source.resource.versions.to_vec();
    if versions.len() > 1
        && let Ok(Some(text)) = cluster.get(&Collection::of(&CRDS), &source.resource.to_string()).await
        && let Ok(Crd { spec }) = decode(&text)
    {
        versions.sort_by_key(|ours| {
            !spec
                .versions
                .iter()
                .any(|theirs| theirs.storage && theirs.name == *ours)
        });
    }
    versions
}
