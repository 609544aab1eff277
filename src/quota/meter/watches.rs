//! Where the meter hears of Pods and Nodes. The Pods come from the watch that fills the view.

use std::sync::Arc;
use std::time::Duration;

use admitd_core::store::Update;
use admitd_quota::meter::{Meter, MeterSources};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::mpsc;

use crate::kube::{Cluster, Collection, Reflector};
use crate::live::LiveView;
use crate::telemetry::metrics::Metrics;

/// A watch that works hears from the API server about once a minute.
const STALE: Duration = Duration::from_secs(150);

pub(super) struct Watches {
    pub sources: MeterSources,
    pods: mpsc::UnboundedReceiver<(Update, Timestamp)>,
    _nodes: Reflector,
}

impl Watches {
    pub fn start(
        sources: MeterSources,
        meter: &Arc<Mutex<Meter>>,
        live: &LiveView,
        cluster: &Cluster,
        metrics: &Arc<Metrics>,
    ) -> Self {
        meter.lock().follow(sources);
        let MeterSources { pods, nodes } = sources;
        let meter = meter.clone();
        let sink = move |update| meter.lock().observe(&nodes, update, Timestamp::now());
        Self {
            sources,
            pods: live.listen(pods, MeterSources::copy_of_pod),
            _nodes: Reflector::start(
                cluster.clone(),
                nodes,
                Collection::feeding(&nodes),
                metrics.clone(),
                sink,
            ),
        }
    }

    /// Hands `meter` the events of Pods that have come since the last call.
    pub fn deliver(&mut self, meter: &mut Meter) {
        while let Ok((update, time)) = self.pods.try_recv() {
            meter.observe(&self.sources.pods, update, time);
        }
    }

    /// Whether a Pod that seems to run may have ended long ago.
    pub fn are_stale(&self, live: &LiveView) -> bool {
        live.staleness(&self.sources.pods)
            .is_none_or(|staleness| staleness > STALE)
    }
}
