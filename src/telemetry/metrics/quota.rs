//! The metrics of each quota of either kind, by measure.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;

use admitd_core::k8s::quota_id::QuotaId;
use admitd_quota::amount::ByMeasure;
use admitd_quota::report::summary::Summary;
use admitd_quota::usage::activity::GpuStates;
use parking_lot::Mutex;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::register::{Counters, Gauges, add};

type Fractions = Family<[(&'static str, String); 2], Gauge<f64, AtomicU64>>;

pub struct QuotaMetrics {
    limit: Gauges<2, String>,
    used: Gauges<2, String>,
    running: Gauges<2, String>,
    preemptible: Gauges<2, String>,
    spare: Gauges<2, String>,
    preemptions: Counters<2, String>,
    waiting: Gauges<2, String>,
    activity: Gauges<2, String>,
    guaranteed: Gauges<2, String>,
    budget: Fractions,
    spent: Fractions,
    ready: Gauges<1, String>,
    denials: Counters<1, String>,
    /// Kept apart, so that the series of a deleted quota can go.
    denials_by_quota: Mutex<HashMap<QuotaId, u64>>,
    preemptions_by_quota: Mutex<HashMap<(QuotaId, &'static str), u64>>,
}

impl QuotaMetrics {
    pub fn new(registry: &mut Registry) -> Self {
        Self {
            limit: add(
                registry,
                "limit",
                "A quota's limit, with the raises and bookings that are in force",
            ),
            used: add(registry, "used", "What the workloads under a quota are charged"),
            running: add(
                registry,
                "running",
                "What the live Pods and the claims under a quota hold",
            ),
            preemptible: add(registry, "preemptible", "The part of running that is preemptible"),
            spare: add(registry, "spare", "What preemptible work could borrow under a quota"),
            preemptions: add(
                registry,
                "preemptions",
                "Workloads and replicas that this replica preempted for a quota",
            ),
            waiting: add(
                registry,
                "waiting",
                "What the Pods that wait for room under a quota need",
            ),
            activity: add(
                registry,
                "activity",
                "The GPUs under a quota that are known to be busy or idle, on the leader",
            ),
            guaranteed: add(registry, "guaranteed", "What a quota's parent holds for it"),
            budget: add(registry, "budget", "A quota's monthly budget, in gpuHours or cost"),
            spent: add(registry, "spent", "What has gone of that budget this month"),
            ready: add(registry, "ready", "Whether a quota works as it is written"),
            denials: add(
                registry,
                "denials",
                "Requests that this replica denied for breaking a quota",
            ),
            denials_by_quota: Mutex::default(),
            preemptions_by_quota: Mutex::default(),
        }
    }

    pub fn count_denial(&self, quota: &QuotaId) {
        *self.denials_by_quota.lock().entry(quota.clone()).or_default() += 1;
    }

    pub fn count_preemption(&self, quota: &QuotaId, cause: &'static str) {
        *self
            .preemptions_by_quota
            .lock()
            .entry((quota.clone(), cause))
            .or_default() += 1;
    }

    /// `summaries` are in the order of their ids.
    pub fn mirror(&self, summaries: &[Summary]) {
        for gauges in [
            &self.limit,
            &self.used,
            &self.running,
            &self.preemptible,
            &self.spare,
            &self.waiting,
            &self.guaranteed,
        ] {
            gauges.clear();
        }
        self.activity.clear();
        self.budget.clear();
        self.spent.clear();
        self.ready.clear();
        self.denials.clear();

        let exists = |quota: &QuotaId| summaries.binary_search_by_key(&quota, |summary| &summary.id).is_ok();
        self.preemptions.clear();
        self.preemptions_by_quota.lock().retain(|(quota, cause), count| {
            if exists(quota) {
                self.preemptions
                    .get_or_create(&[("quota", quota.to_string()), ("cause", (*cause).into())])
                    .inc_by(*count);
            }
            exists(quota)
        });
        let denials = {
            let mut denials = self.denials_by_quota.lock();
            denials.retain(|quota, _| exists(quota));
            denials.clone()
        };
        for summary in summaries {
            let quota = &summary.id;
            set(&self.limit, quota, &summary.limits);
            set(&self.used, quota, &summary.used);
            set(&self.running, quota, &summary.running);
            set(&self.preemptible, quota, &summary.preemptible);
            set(&self.spare, quota, &summary.spare);
            set(&self.waiting, quota, &summary.waiting);
            set(&self.guaranteed, quota, &summary.guaranteed);
            let GpuStates { all, busy, idle } = summary.activity;
            for (state, gpus) in [("busy", busy), ("idle", idle)].into_iter().filter(|_| all > 0) {
                let labels = [("quota", quota.to_string()), ("state", state.into())];
                self.activity
                    .get_or_create(&labels)
                    .set(gpus.try_into().unwrap_or(i64::MAX));
            }
            for line in summary.budget.lines(summary.spent) {
                let labels = [("quota", quota.to_string()), ("measure", line.field.into())];
                self.budget.get_or_create(&labels).set(line.limit.into());
                self.spent.get_or_create(&labels).set(line.spent.into());
            }
            // A counter that starts at 1 would hide the first preemption from `increase`.
            self.preemptions
                .get_or_create(&[("quota", quota.to_string()), ("cause", "room".into())])
                .inc_by(0);
            let labels = [("quota", quota.to_string())];
            self.ready.get_or_create(&labels).set(summary.problem.is_none().into());
            self.denials
                .get_or_create(&labels)
                .inc_by(denials.get(quota).copied().unwrap_or(0));
        }
    }
}

fn set(gauges: &Gauges<2, String>, quota: &QuotaId, numbers: &ByMeasure) {
    for (measure, &number) in numbers {
        let labels = [("quota", quota.to_string()), ("measure", measure.to_string())];
        gauges.get_or_create(&labels).set(number.try_into().unwrap_or(i64::MAX));
    }
}
