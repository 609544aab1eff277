//! The loop behind a reflector.

use std::sync::Arc;
use std::time::{Duration, Instant};

use admitd_core::k8s::resource::Key;
use admitd_core::store::{Row, Source, Update};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use crate::kube::client::Cluster;
use crate::kube::collection::{CRDS, Collection};
use crate::kube::error::{ApiError, ApiResult, found};
use crate::kube::list::PAGE_SIZE;
use crate::kube::rows::list_rows;
use crate::kube::watch::{EventType, WATCH_SECONDS};
use crate::telemetry::metrics::Metrics;

/// How long a table that was in sync is still trusted while it cannot be watched.
const GRACE: Duration = Duration::from_secs(60);
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LAST_RETRY: Duration = Duration::from_secs(2);
/// The API server sends a bookmark two seconds before it ends a watch, so a short one gets it soon.
const SHORT_WATCH_SECONDS: u32 = 3;
/// How long a watch that someone asked for runs before another request may replace it.
const UNDISTURBED: Duration = Duration::from_secs(1);
/// A new CRD takes a few polls to be served.
const UNSERVED_PATIENCE: u8 = 6;
const SMALLEST_PAGE: u32 = 20;

/// What the task lets others see.
pub(super) struct Progress {
    pub last_contact: Mutex<Instant>,
    pub watched: Mutex<Option<Collection>>,
}

/// Someone is waiting for the table, and wants to know the cluster's version.
pub(super) struct Request {
    pub relist: bool,
    pub reply: oneshot::Sender<u64>,
}

/// Where a watch can go on from.
struct Position {
    collection: Collection,
    version: u64,
}

pub(super) struct Task {
    cluster: Cluster,
    source: Source,
    collection: Collection,
    metrics: Arc<Metrics>,
    sink: Box<dyn Fn(Update) + Send + Sync>,
    pub progress: Arc<Progress>,
    /// `None` means that a list is due.
    position: Option<Position>,
    waiting: Vec<Request>,
    was_listed: bool,
    page_size: u32,
    unserved_polls: u8,
    /// The status of the failure that was logged last, while it lasts.
    logged_failure: Option<u16>,
}

impl Task {
    pub fn new(
        cluster: Cluster,
        source: Source,
        collection: Collection,
        metrics: Arc<Metrics>,
        sink: Box<dyn Fn(Update) + Send + Sync>,
    ) -> Self {
        let progress = Progress {
            last_contact: Mutex::new(Instant::now()),
            watched: Mutex::new(None),
        };
        Self {
            cluster,
            source,
            collection,
            metrics,
            sink,
            progress: Arc::new(progress),
            position: None,
            waiting: Vec::new(),
            was_listed: false,
            page_size: PAGE_SIZE,
            unserved_polls: 0,
            logged_failure: None,
        }
    }

    pub async fn run(mut self, mut requests: mpsc::UnboundedReceiver<Request>) {
        let mut pause = FIRST_RETRY;
        loop {
            let started = Instant::now();
            self.waiting.extend(std::iter::from_fn(|| requests.try_recv().ok()));
            self.waiting.retain(|request| !request.reply.is_closed());
            let is_awaited = !self.waiting.is_empty();
            match self.synchronize().await {
                Ok(()) => tokio::select! {
                    ended = self.follow(is_awaited) => self.after_watch(ended),
                    Some(request) = next_request(&mut requests, is_awaited) => {
                        self.waiting.push(request);
                        continue;
                    }
                },
                Err(error) => self.after_failed_sync(&error),
            }
            let ran_for_long = started.elapsed() > 5 * LAST_RETRY;
            pause = if ran_for_long {
                FIRST_RETRY
            } else {
                (pause * 2).min(LAST_RETRY)
            };
            let jittered = pause.mul_f32(0.5 + fastrand::f32() / 2.0);
            if let Ok(Some(request)) = timeout(jittered, requests.recv()).await {
                self.waiting.push(request);
            }
        }
    }

    /// Finds a position to watch from, and answers those who wait.
    async fn synchronize(&mut self) -> ApiResult<()> {
        let version = match self.version_if_resumable().await? {
            Some(version) => version,
            None => self.list().await?,
        };
        for request in self.waiting.drain(..) {
            let _ = request.reply.send(version);
        }
        Ok(())
    }

    /// The cluster's version, if the watch can go on from where it was.
    async fn version_if_resumable(&self) -> ApiResult<Option<u64>> {
        let Some(position) = &self.position else {
            return Ok(None);
        };
        if self.waiting.iter().any(|request| request.relist) {
            return Ok(None);
        }
        // After etcd is restored, a watch from a later version would wait in silence.
        let current = found(self.cluster.current_version(&position.collection).await)?;
        Ok(current.filter(|&current| current >= position.version))
    }

    async fn list(&mut self) -> ApiResult<u64> {
        self.position = None;
        let listed = list_rows(&self.cluster, &self.source, &self.collection, self.page_size, |text| {
            self.row(text)
        })
        .await;
        // Pages of large objects can take longer than the API server allows for a request.
        self.page_size = if listed.is_ok() {
            PAGE_SIZE
        } else {
            (self.page_size / 5).max(SMALLEST_PAGE)
        };
        let listed = listed?;
        self.touch();
        self.was_listed = true;
        if self.logged_failure.take().is_some() {
            info!(resource = %self.source.resource, "listed again");
        }
        *self.progress.watched.lock() = listed.as_ref().map(|listed| listed.collection.clone());
        let Some(listed) = listed else {
            (self.sink)(Update::Absent);
            return Ok(0);
        };
        (self.sink)(Update::List(listed.rows, listed.version));
        self.position = Some(Position {
            collection: listed.collection,
            version: listed.version,
        });
        Ok(listed.version)
    }

    /// Watches until that fails, or until a missing CRD may have come.
    async fn follow(&mut self, is_awaited: bool) -> ApiResult<()> {
        let cluster = self.cluster.clone();
        let mut seconds = if is_awaited { SHORT_WATCH_SECONDS } else { WATCH_SECONDS };
        while let Some(position) = &self.position {
            let collection = position.collection.clone();
            let version = position.version;
            let started = Instant::now();
            let on_event = |event, text: &str| {
                self.apply(event, text);
                true
            };
            cluster.watch(&collection, version, seconds, on_event).await?;
            self.touch();
            self.logged_failure = None;
            seconds = WATCH_SECONDS;
            if started.elapsed() < FIRST_RETRY {
                sleep(FIRST_RETRY).await;
            }
        }
        self.await_crd().await;
        Ok(())
    }

    async fn await_crd(&mut self) {
        let crds = Collection::of(&CRDS).metadata();
        let name = self.source.resource.to_string();
        // If it is there but not served yet, or we may not look, the caller's retries poll for it.
        while let Ok((crd, version)) = self.cluster.observe(&crds, &name).await {
            if crd.is_some() {
                return self.note_unserved();
            }
            self.unserved_polls = 0;
            self.touch();
            self.cluster.changed(&crds, &name, version).await;
        }
    }

    fn note_unserved(&mut self) {
        self.unserved_polls = self.unserved_polls.saturating_add(1);
        if self.unserved_polls == UNSERVED_PATIENCE {
            let resource = self.source.resource;
            warn!(%resource, versions = resource.versions.join(", "), "the CRD serves no version that admitd reads; it counts as empty");
        }
    }

    fn after_watch(&mut self, ended: ApiResult<()>) {
        let Err(error) = ended else { return };
        self.report(&error);
        if error.is_expired() || !self.is_still_trusted(&error) {
            self.position = None;
        }
    }

    fn after_failed_sync(&mut self, error: &ApiError) {
        self.report(error);
        if !self.is_still_trusted(error) {
            self.position = None;
            (self.sink)(Update::Failed(error.to_string()));
        }
    }

    fn is_still_trusted(&self, error: &ApiError) -> bool {
        // A rollback takes permissions away before it replaces the replicas that use them.
        let may_pass = error.is_transient() || error.is_forbidden();
        self.was_listed && may_pass && self.progress.last_contact.lock().elapsed() < GRACE
    }

    fn report(&mut self, error: &ApiError) {
        let resource = self.source.resource;
        self.metrics
            .watch_errors
            .get_or_create(&[("resource", resource.to_string())])
            .inc();
        if self.logged_failure.replace(error.code) != Some(error.code) {
            warn!(%resource, error = error.message, "cannot list or watch; retrying");
        }
    }

    fn apply(&mut self, event: EventType, text: &str) {
        self.touch();
        let read = match event {
            EventType::Added | EventType::Modified => self.row(text),
            // Only the name and the version of these count.
            _ => self.source.row(text).ok(),
        };
        let Some((key, row)) = read else { return };
        let version = row.version;
        if let Some(position) = &mut self.position {
            position.version = version;
        }
        (self.sink)(match event {
            EventType::Added | EventType::Modified => Update::Put(key, row),
            EventType::Deleted => Update::Delete(key, version),
            EventType::Bookmark | EventType::Error => Update::Bookmark(version),
        });
    }

    fn row(&self, text: &str) -> Option<(Key, Row)> {
        let read = self.source.row(text);
        let (object, fault) = match &read {
            Ok((key, row)) => (Some(key), row.fault()),
            Err(fault) => (None, Some(fault)),
        };
        if let Some(fault) = fault {
            let resource = self.source.resource.to_string();
            warn!(
                resource,
                object = object.map(Key::to_string),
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

/// The next request that someone is still waiting on.
async fn next_request(requests: &mut mpsc::UnboundedReceiver<Request>, is_awaited: bool) -> Option<Request> {
    if is_awaited {
        sleep(UNDISTURBED).await;
    }
    loop {
        let request = requests.recv().await?;
        if !request.reply.is_closed() {
            return Some(request);
        }
    }
}
