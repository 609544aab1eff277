//! The watches of one reconciler, and the tracker that they feed.

use std::sync::Arc;
use std::time::Duration;

use admitd_core::store::Health;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::declaration::{Declaration, Input};
use super::environment::Environment;
use super::tracker::Tracker;
use crate::kube::{Collection, Reflector};

/// A watch that has heard nothing for this long may be missing objects.
const STALE: Duration = Duration::from_secs(30);

/// Its watches end when it is dropped.
pub(super) struct Informer {
    pub tracker: Arc<Mutex<Tracker>>,
    /// Says that a unit may have become due.
    pub changed: Arc<Notify>,
    reflectors: Vec<Reflector>,
}

impl Informer {
    pub fn start(reconciler: &str, declaration: &Declaration, environment: &Environment) -> Self {
        let mut informer = Self {
            tracker: Arc::new(Mutex::new(Tracker::new(declaration))),
            changed: Arc::new(Notify::new()),
            reflectors: Vec::new(),
        };
        for input in &declaration.inputs {
            informer.watch(input.clone(), input.collection(), environment);
        }
        for output in &declaration.outputs {
            informer.watch(output.watch.clone(), output.collection(reconciler), environment);
        }
        informer
    }

    fn watch(&mut self, watch: Input, collection: Collection, environment: &Environment) {
        let source = watch.source;
        let tracker = self.tracker.clone();
        let changed = self.changed.clone();
        let on_update = move |update| {
            tracker.lock().apply(&watch, update);
            changed.notify_one();
        };
        let cluster = environment.cluster.clone();
        let metrics = environment.metrics.clone();
        let reflector = Reflector::start(cluster, source, collection, metrics, on_update);
        self.reflectors.push(reflector);
    }

    /// Whether some watch has no answer to its first list yet.
    pub fn is_pending(&self) -> bool {
        self.tracker.lock().health().any(|health| *health == Health::Pending)
    }

    /// Whether what the watches lack really does not exist.
    pub fn is_synced(&self) -> bool {
        let is_listed = self.tracker.lock().health().all(Health::is_reliable);
        is_listed && self.reflectors.iter().all(|reflector| reflector.staleness() < STALE)
    }

    pub fn has_dead_watch(&self) -> bool {
        self.reflectors.iter().any(Reflector::has_died)
    }
}
