//! The part of metering that every replica does: following the Pods, so that it can take over without a loss.

use std::sync::Arc;
use std::time::Duration;

use admitd_core::store::{Source, Update};
use admitd_quota::meter::{Billing, Meter, copy_of_pod, source_of_pods};
use admitd_quota::usage::UsageView;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use super::{MeterSettings, SWEEP_PERIOD, TICK};
use crate::live::LiveView;

/// A watch that works hears from the API server about once a minute.
const STALE: Duration = Duration::from_secs(150);

/// The meter, fed by the watch of Pods that fills the view.
#[derive(Default)]
pub struct Observer {
    pub(super) meter: Meter,
    /// Whether the leader's task has taken the meter over.
    pub(super) is_counting: bool,
    events: Option<(Source, mpsc::UnboundedReceiver<(Update, Timestamp)>)>,
}

impl Observer {
    /// Runs for ever, and remembers the Pods while `settings` has the meter on and another replica leads.
    pub async fn stand_by(shared: &Mutex<Self>, live: &LiveView, settings: impl Fn() -> Option<Arc<MeterSettings>>) {
        let mut next_sweep = Instant::now();
        loop {
            if let Some(mut own) = Some(shared.lock()).filter(|own| !own.is_counting) {
                if Instant::now() >= next_sweep {
                    next_sweep = Instant::now() + SWEEP_PERIOD;
                    own.meter.mark_all_dirty();
                }
                match settings() {
                    Some(settings) => drop(own.catch_up(live, &settings.billing(), Meter::remember_next)),
                    None => *own = Self::default(),
                }
            }
            sleep(TICK).await;
        }
    }

    /// Hands the meter the events that have come, and calls `step` for each namespace that is due.
    /// Returns whether the meter is up to date.
    pub(super) fn catch_up(
        &mut self,
        live: &LiveView,
        billing: &Billing,
        step: fn(&mut Meter, UsageView, &Billing, Timestamp) -> bool,
    ) -> bool {
        self.deliver_events();
        // A new config may read Pods in another way.
        let counted = live
            .read()
            .view
            .usage()
            .and_then(|usage| source_of_pods(usage.counted()));
        let Some(source) = counted else {
            return false;
        };
        if self.events.as_ref().is_none_or(|(followed, _)| *followed != source) {
            self.meter.follow(source);
            self.events = Some((source, live.listen(source, copy_of_pod)));
            self.deliver_events();
        }
        // With a stale watch, a Pod that seems to run may have ended long ago.
        if live.staleness(&source).is_none_or(|staleness| staleness > STALE) {
            return false;
        }
        // The view is locked for one namespace at a time, as reviews wait behind its writers.
        while let Some(view) = live.read().view.usage_view()
            && step(&mut self.meter, view, billing, Timestamp::now())
        {}
        self.meter.is_up_to_date()
    }

    fn deliver_events(&mut self) {
        while let Some((_, events)) = &mut self.events
            && let Ok((update, time)) = events.try_recv()
        {
            self.meter.observe(update, time);
        }
    }
}
