//! Where the meter hears of Pods: from the watch that fills the view.

use std::time::Duration;

use admitd_core::store::{Source, Update};
use admitd_quota::meter::{Meter, copy_of_pod};
use jiff::Timestamp;
use tokio::sync::mpsc;

use crate::live::LiveView;

/// A watch that works hears from the API server about once a minute.
const STALE: Duration = Duration::from_secs(150);

pub(super) struct PodEvents {
    pub source: Source,
    updates: mpsc::UnboundedReceiver<(Update, Timestamp)>,
}

impl PodEvents {
    pub fn start(source: Source, meter: &mut Meter, live: &LiveView) -> Self {
        meter.follow(source);
        Self {
            source,
            updates: live.listen(source, copy_of_pod),
        }
    }

    /// Hands `meter` the events that have come since the last call.
    pub fn deliver(&mut self, meter: &mut Meter) {
        while let Ok((update, time)) = self.updates.try_recv() {
            meter.observe(update, time);
        }
    }

    /// Whether a Pod that seems to run may have ended long ago.
    pub fn are_stale(&self, live: &LiveView) -> bool {
        live.staleness(&self.source).is_none_or(|staleness| staleness > STALE)
    }
}
