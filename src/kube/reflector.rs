//! Keeping one table up to date: list once, then watch, and resume the watch when it breaks.
//!
//! `kube`'s watcher hides the versions of lists and bookmarks, which the ledger needs.

mod task;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use admitd_core::store::{Source, Update};
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use self::task::{Progress, Request, Task};
use super::client::Cluster;
use super::collection::Collection;
use crate::telemetry::metrics::Metrics;

/// The task that feeds one source. It ends when this is dropped.
pub struct Reflector {
    progress: Arc<Progress>,
    requests: mpsc::UnboundedSender<Request>,
    task: AbortOnDropHandle<()>,
}

impl Reflector {
    pub fn start(
        cluster: Cluster,
        source: Source,
        collection: Collection,
        metrics: Arc<Metrics>,
        sink: impl Fn(Update) + Send + Sync + 'static,
    ) -> Self {
        // The queue is bounded by the reviews in flight.
        let (requests, receiver) = mpsc::unbounded_channel();
        let task = Task::new(cluster, source, collection, metrics, Box::new(sink));
        Self {
            progress: task.progress.clone(),
            requests,
            task: AbortOnDropHandle::new(tokio::spawn(task.run(receiver))),
        }
    }

    /// Opens the watch anew, and returns the version that the cluster had after this call.
    pub fn rewatch(&self) -> impl Future<Output = Option<u64>> + use<> {
        self.request(false)
    }

    /// Applies a fresh list, and returns its version.
    pub fn relist(&self) -> impl Future<Output = Option<u64>> + use<> {
        self.request(true)
    }

    fn request(&self, relist: bool) -> impl Future<Output = Option<u64>> + use<> {
        let (reply, version) = oneshot::channel();
        // If the task is gone, so is `reply`, and the answer is `None`.
        let _ = self.requests.send(Request { relist, reply });
        async { version.await.ok() }
    }

    /// What it watches, in the API version that needs no conversion. `None` until that is known.
    pub fn watched(&self) -> Option<Collection> {
        self.progress.watched.lock().clone()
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
