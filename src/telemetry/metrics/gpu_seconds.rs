//! The counter of metered time.

use std::collections::{BTreeMap, BTreeSet};

use admitd_quota::report::summary::Summary;
use parking_lot::Mutex;
use prometheus_client::registry::Registry;

use super::register::{Counters, add};

/// The label of the namespaces that no quota covers.
const NO_QUOTA: &str = "";

pub struct GpuSeconds {
    counters: Counters<2, String>,
    /// By quota and model. Kept apart, so that the series of a deleted quota can go.
    totals: Mutex<BTreeMap<(String, String), u64>>,
}

impl GpuSeconds {
    pub fn new(registry: &mut Registry) -> Self {
        let help = "GPU-seconds that this replica has recorded, under each quota that covered them";
        Self {
            counters: add(registry, "gpu_seconds", help),
            totals: Mutex::default(),
        }
    }

    pub fn add(&self, quotas: &[String], model: &str, seconds: u64) {
        let mut totals = self.totals.lock();
        let uncovered = quotas.is_empty().then_some(NO_QUOTA);
        for quota in quotas.iter().map(String::as_str).chain(uncovered) {
            let total = totals.entry((quota.into(), model.into())).or_default();
            *total = total.saturating_add(seconds);
        }
    }

    pub(super) fn forget_deleted_quotas(&self, summaries: &[Summary]) {
        let quotas: BTreeSet<String> = summaries.iter().map(|summary| summary.id.to_string()).collect();
        self.totals
            .lock()
            .retain(|(quota, _), _| quota == NO_QUOTA || quotas.contains(quota));
    }

    pub(super) fn mirror(&self) {
        self.counters.clear();
        let totals = self.totals.lock();
        for ((quota, model), seconds) in totals.iter() {
            let labels = [("quota", quota.clone()), ("model", model.clone())];
            self.counters.get_or_create(&labels).inc_by(*seconds);
        }
    }
}
