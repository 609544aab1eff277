//! The meter's own watches. The admission view will not do: it forgets a Pod as soon as that finishes.

use std::sync::Arc;
use std::time::Duration;

use admitd_webhooks::quota::meter::{Meter, MeterSources};
use admitd_webhooks::view::Source;
use jiff::Timestamp;
use parking_lot::Mutex;

use crate::kube::{Cluster, Collection, Reflector};
use crate::telemetry::metrics::Metrics;

/// A watch that works hears from the API server about once a minute.
const STALE: Duration = Duration::from_secs(150);

pub(super) struct Watches {
    pub sources: MeterSources,
    pods: Reflector,
    _nodes: Reflector,
}

impl Watches {
    pub fn start(sources: MeterSources, meter: &Arc<Mutex<Meter>>, cluster: &Cluster, metrics: &Arc<Metrics>) -> Self {
        meter.lock().follow(sources);
        let watch = |source: Source, collection: Collection| {
            let meter = meter.clone();
            let sink = move |update| meter.lock().observe(&source, update, Timestamp::now());
            Reflector::start(cluster.clone(), source, collection, metrics.clone(), sink)
        };
        let bound_pods = Collection::feeding(&sources.pods).with_fields("spec.nodeName!=");
        Self {
            sources,
            pods: watch(sources.pods, bound_pods),
            _nodes: watch(sources.nodes, Collection::feeding(&sources.nodes)),
        }
    }

    /// Then a Pod that seems to run may have ended long ago.
    pub fn are_stale(&self) -> bool {
        self.pods.staleness() > STALE
    }
}
