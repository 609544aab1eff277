//! Prometheus metrics. Labels come from closed sets; a series for each GPUQuota is the exception.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use admitd_webhooks::engine::verdict::{Effect, Verdict};
use admitd_webhooks::k8s::resource::Key;
use admitd_webhooks::quota::gpu_quota::Quota;
use admitd_webhooks::view::{Feed, Source, View};
use jiff::Timestamp;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};

type Counters<const N: usize, V = &'static str> = Family<[(&'static str, V); N], Counter>;
type Gauges<const N: usize, V = &'static str> = Family<[(&'static str, V); N], Gauge>;

const LATENCIES: [f64; 14] = [
    0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 2.5, 10.0,
];

#[derive(Clone, Debug, PartialEq, Eq, Hash, prometheus_client::encoding::EncodeLabelSet)]
pub struct RequestLabels {
    pub webhook: Arc<str>,
    pub resource: Arc<str>,
    pub operation: &'static str,
    pub result: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, prometheus_client::encoding::EncodeLabelSet)]
struct DenialLabels {
    policy: Arc<str>,
    reason: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, prometheus_client::encoding::EncodeLabelSet)]
struct ViolationLabels {
    policy: Arc<str>,
    mode: &'static str,
}

pub struct Metrics {
    /// Locked for a whole scrape, which refills the gauges that mirror the view.
    registry: Mutex<Registry>,
    pub requests: Family<RequestLabels, Counter>,
    pub duration: Histogram,
    pub rejected: Counters<1>,
    denials: Family<DenialLabels, Counter>,
    violations: Family<ViolationLabels, Counter>,
    patches: Counters<1, Arc<str>>,

    view_synced: Gauges<1, String>,
    view_objects: Gauges<1, String>,
    view_staleness: Family<[(&'static str, String); 1], Gauge<f64, AtomicU64>>,
    pub watch_errors: Counters<1, String>,
    pub undecodable: Counters<1, String>,

    certificate_expiry: Gauge,
    pub certificate_reloads: Counters<1>,
    pub config_reloads: Counters<1>,
    pub config_valid: Gauge,
    pub leader: Gauge,
    pub registration_in_sync: Gauges<1>,
    pub registration_paused: Gauges<1>,
    pub registration_writes: Counters<1>,
    pub ledger_rounds: Counters<1>,
    pub ledger_entries: Gauge,
    pub reconcile_passes: Counters<2>,
    pub reconcile_writes: Counters<2>,
    pub reconcile_active: Gauges<1>,
    pub reconcile_failing: Gauges<1>,
    pub reconcile_synced: Gauges<1>,
    pub spans_dropped: Counter,
    pub discovery_configs: Gauge,

    /// Used GPUs, their limit, used VRAM and its limit.
    quota_gauges: [Gauges<2, String>; 4],
    quota_denials: Counters<2, String>,
}

fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

fn source_label(source: &Source) -> [(&'static str, String); 1] {
    [("resource", source.resource.to_string())]
}

fn quota_labels(quota: &Key) -> [(&'static str, String); 2] {
    [("gpuquota", quota.name.clone()), ("namespace", quota.namespace.clone())]
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::default();
        let discovery_configs = add(
            &mut registry,
            "discovery_config_total",
            "DiscoveryConfigs, as the leader sees them",
        );
        let r = registry.sub_registry_with_prefix("llmkube_gpuquota");
        let quota_gauges = [
            add(r, "used_gpu_count", "GPUs in use under a GPUQuota"),
            add(r, "gpu_count_limit", "A GPUQuota's gpuCount"),
            add(r, "used_vram_bytes", "VRAM in use under a GPUQuota"),
            add(r, "vram_bytes_limit", "A GPUQuota's vramBytes; 0 is no cap"),
        ];
        let quota_denials = add(
            r,
            "admission_denials",
            "Requests that this replica denied for breaking a GPUQuota",
        );

        let r = registry.sub_registry_with_prefix("admitd");
        let duration = Histogram::new(LATENCIES);
        r.register(
            "admission_duration_seconds",
            "Time from a review's headers to its answer",
            duration.clone(),
        );
        let info: Gauges<1> = add(r, "build_info", "Always 1");
        info.get_or_create(&[("version", env!("CARGO_PKG_VERSION"))]).set(1);
        Self {
            requests: add(
                r,
                "admission_requests",
                "Reviews answered; the result is allowed, patched or denied",
            ),
            duration,
            rejected: add(r, "rejected_requests", "Requests answered with an HTTP error"),
            denials: add(r, "denials", "Requests denied, once for each policy and reason"),
            violations: add(
                r,
                "violations",
                "Requests admitted in spite of a policy: warned, audited or excepted",
            ),
            patches: add(r, "patches", "Requests that a policy patched"),
            view_synced: add(r, "view_synced", "1 if a resource's watch can be relied on"),
            view_objects: add(r, "view_objects", "Objects in the view"),
            view_staleness: add(
                r,
                "view_staleness_seconds",
                "Time since a watch last heard from the API server",
            ),
            watch_errors: add(r, "watch_errors", "Lists and watches that failed"),
            undecodable: add(r, "undecodable_objects", "Stored objects that could not be read"),
            certificate_expiry: add(
                r,
                "certificate_expiry_timestamp_seconds",
                "When the served certificate expires",
            ),
            certificate_reloads: add(r, "certificate_reloads", "Attempts to take up a new certificate"),
            config_reloads: add(r, "config_reloads", "Attempts to take up a changed config file"),
            config_valid: add(
                r,
                "config_valid",
                "0 while the config file is broken and the last good one is in use",
            ),
            leader: add(r, "leader", "1 on the replica that holds the Lease"),
            registration_in_sync: add(
                r,
                "registration_in_sync",
                "1 if a webhook configuration has this replica's entries",
            ),
            registration_paused: add(r, "registration_paused", "1 if a webhook configuration is paused"),
            registration_writes: add(
                r,
                "registration_writes",
                "Times that a webhook configuration was filled in or repaired",
            ),
            ledger_rounds: add(
                r,
                "ledger_swaps",
                "Attempts to change the ledger: written, conflict or error",
            ),
            ledger_entries: add(r, "ledger_entries", "Reservations in the ledger, as last seen"),
            reconcile_passes: add(
                r,
                "reconcile_passes",
                "Passes of a reconciler over one object or namespace",
            ),
            reconcile_writes: add(r, "reconcile_writes", "Writes by a reconciler"),
            reconcile_active: add(r, "reconcile_active", "Passes under way; 0 means that nothing is due"),
            reconcile_failing: add(r, "reconcile_failing", "Objects or namespaces whose last pass failed"),
            reconcile_synced: add(
                r,
                "reconcile_synced",
                "1 if all watches of a running reconciler can be relied on",
            ),
            spans_dropped: add(r, "spans_dropped", "Spans that did not reach the collector"),
            discovery_configs,
            quota_gauges,
            quota_denials,
            registry: Mutex::new(registry),
        }
    }

    /// Counts what the policies said about one request.
    pub fn count_verdict(&self, verdict: &Verdict) {
        let mut counted = Vec::new();
        for finding in &verdict.findings {
            let denied = finding.effect == Effect::Denied;
            let label = if denied {
                finding.violation.reason
            } else {
                finding.effect.as_str()
            };
            if counted.contains(&(&finding.policy, label)) {
                continue;
            }
            counted.push((&finding.policy, label));
            let policy = finding.policy.clone();
            match denied {
                true => self
                    .denials
                    .get_or_create(&DenialLabels { policy, reason: label })
                    .inc(),
                false => self
                    .violations
                    .get_or_create(&ViolationLabels { policy, mode: label })
                    .inc(),
            };
        }
        for policy in verdict.mutation.iter().flat_map(|mutation| &mutation.policies) {
            self.patches.get_or_create(&[("policy", policy.clone())]).inc();
        }
    }

    pub fn count_quota_denial(&self, quota: &Key) {
        self.quota_denials.get_or_create(&quota_labels(quota)).inc();
    }

    /// The answer to a scrape. `mirror` first refills the gauges that copy other state.
    pub fn render(&self, mirror: impl FnOnce(&Self)) -> String {
        let registry = self.registry.lock();
        mirror(self);
        let mut text = String::new();
        // Writing to a String cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &registry);
        text
    }

    pub fn mirror_certificate(&self, expiry: Option<Timestamp>) {
        self.certificate_expiry.set(expiry.map_or(0, Timestamp::as_second));
    }

    pub fn mirror_watches(&self, staleness: &[(Source, Duration)]) {
        self.view_staleness.clear();
        for (source, since) in staleness {
            self.view_staleness
                .get_or_create(&source_label(source))
                .set(since.as_secs_f64());
        }
    }

    pub fn mirror_view(&self, view: &View) {
        self.mirror_quotas(view);
        self.view_synced.clear();
        self.view_objects.clear();
        for table in view
            .store()
            .tables()
            .iter()
            .filter(|table| table.feed() != Feed::ByName)
        {
            self.view_synced
                .get_or_create(&source_label(table.source()))
                .set(table.health().is_reliable().into());
            self.view_objects
                .get_or_create(&source_label(table.source()))
                .set(table.count() as i64);
        }
    }

    fn mirror_quotas(&self, view: &View) {
        self.quota_gauges.iter().for_each(Family::clear);
        for (key, _, quota, used) in view.quotas() {
            let Quota { spec, .. } = quota;
            let values = [
                used.gpus,
                spec.gpu_limit(),
                used.vram_bytes,
                spec.vram_limit().unwrap_or(0),
            ];
            for (gauge, value) in self.quota_gauges.iter().zip(values) {
                gauge
                    .get_or_create(&quota_labels(&key))
                    .set(value.try_into().unwrap_or(i64::MAX));
            }
            // A counter that starts at 0 shows its first denial in a rate.
            self.quota_denials.get_or_create(&quota_labels(&key)).inc_by(0);
        }
    }
}
