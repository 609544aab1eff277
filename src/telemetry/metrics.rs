//! Prometheus metrics. Labels come from closed sets; a series for each quota is the exception.

mod gpu_seconds;
mod llmkube;
mod quota;
mod register;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use admitd_core::k8s::quota_id::QuotaId;
use admitd_core::k8s::text::listed;
use admitd_core::store::{Feed, Source};
use admitd_webhooks::config::Exception;
use admitd_webhooks::engine::verdict::{Effect, Finding, Verdict};
use admitd_webhooks::view::View;
use jiff::Timestamp;
use parking_lot::Mutex;
use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::encoding::text::{encode, encode_registry};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use self::gpu_seconds::GpuSeconds;
use self::llmkube::LlmKubeMetrics;
use self::quota::QuotaMetrics;
use self::register::{Counters, Gauges, add};

const LATENCIES: [f64; 14] = [
    0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 2.5, 10.0,
];

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
pub struct RequestLabels {
    pub webhook: Arc<str>,
    pub resource: Arc<str>,
    pub operation: &'static str,
    pub result: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct DenialLabels {
    policy: Arc<str>,
    reason: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct ViolationLabels {
    policy: Arc<str>,
    mode: &'static str,
}

/// Which series a scrape gets.
#[derive(Clone, Copy, PartialEq)]
pub enum Series {
    All,
    /// Only those that name no quota, and so tell nothing about any team.
    WithoutQuotas,
}

pub struct Metrics {
    /// Locked for a whole scrape, which refills the gauges that mirror the view.
    registry: Mutex<Registry>,
    /// The series that name a quota.
    quota_registry: Registry,
    pub requests: Family<RequestLabels, Counter>,
    pub duration: Histogram,
    pub rejected: Counters<1>,
    pub unauthenticated: Counter,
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
    pub rule_resource_missing: Gauges<2, String>,
    exception_remaining: Gauges<2, String>,
    pub leader: Gauge,
    pub registration_in_sync: Gauges<1>,
    pub registration_paused: Gauges<1>,
    pub registration_writes: Counters<1>,
    pub ledger_rounds: Counters<1>,
    pub ledger_entries: Gauge,
    pub ledger_allowance_writes: Counter,
    pub reconcile_passes: Counters<2>,
    pub reconcile_writes: Counters<2>,
    pub reconcile_active: Gauges<1>,
    pub reconcile_failing: Gauges<1>,
    pub reconcile_synced: Gauges<1>,
    pub gpu_exporters: Gauges<1>,
    pub spans_dropped: Counter,
    pub discovery_configs: Gauge,
    pub gpu_seconds: GpuSeconds,

    pub quotas: QuotaMetrics,
    llmkube: LlmKubeMetrics,
}

fn source_label(source: &Source) -> [(&'static str, String); 1] {
    [("resource", source.resource.to_string())]
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::default();
        let discovery_configs = add(
            &mut registry,
            "discovery_config_total",
            "DiscoveryConfigs, as the leader sees them",
        );
        let mut quota_registry = Registry::default();
        let gpu_seconds = GpuSeconds::new(quota_registry.sub_registry_with_prefix("admitd"));
        let llmkube = LlmKubeMetrics::new(quota_registry.sub_registry_with_prefix("llmkube_gpuquota"));
        let quotas = QuotaMetrics::new(quota_registry.sub_registry_with_prefix("admitd_quota"));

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
            unauthenticated: add(
                r,
                "unauthenticated_requests",
                "Reviews whose caller was not authenticated",
            ),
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
            rule_resource_missing: add(
                r,
                "rule_resource_missing",
                "1 for a resource that a rule names and the cluster lacks",
            ),
            exception_remaining: add(
                r,
                "exception_remaining_seconds",
                "Time until an exception expires; negative after that",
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
            ledger_allowance_writes: add(
                r,
                "ledger_allowance_writes",
                "Writes that were admitted from an allowance, without a swap",
            ),
            reconcile_passes: add(
                r,
                "reconcile_passes",
                "Passes of a reconciler over one object or namespace",
            ),
            reconcile_writes: add(r, "reconcile_writes", "Writes by a reconciler"),
            reconcile_active: add(r, "reconcile_active", "Passes under way; 0 means that nothing is due"),
            gpu_exporters: add(
                r,
                "gpu_exporters",
                "The GPU exporters that the leader could read in its last round, or could not",
            ),
            reconcile_failing: add(r, "reconcile_failing", "Objects or namespaces whose last pass failed"),
            reconcile_synced: add(
                r,
                "reconcile_synced",
                "1 if all watches of a running reconciler can be relied on",
            ),
            spans_dropped: add(r, "spans_dropped", "Spans that did not reach the collector"),
            gpu_seconds,
            discovery_configs,
            quotas,
            llmkube,
            registry: Mutex::new(registry),
            quota_registry,
        }
    }

    /// Counts what the policies said about one request.
    pub fn count_verdict(&self, verdict: &Verdict) {
        let mut counted: Vec<&Finding> = Vec::new();
        for finding in &verdict.findings {
            if !counted.iter().any(|earlier| same_series(earlier, finding)) {
                self.count_finding(finding);
                counted.push(finding);
            }
        }
        for policy in verdict.patched_by() {
            self.patches.get_or_create(&[("policy", policy.clone())]).inc();
        }
    }

    fn count_finding(&self, finding: &Finding) {
        let policy = finding.policy.clone();
        if finding.effect == Effect::Denied {
            let reason = finding.violation.reason;
            self.denials.get_or_create(&DenialLabels { policy, reason }).inc();
        } else {
            let mode = finding.effect.as_str();
            self.violations.get_or_create(&ViolationLabels { policy, mode }).inc();
        }
    }

    pub fn count_quota_denial(&self, quota: &QuotaId) {
        self.quotas.count_denial(quota);
        self.llmkube.count_denial(quota);
    }

    pub fn count_rejection(&self, reason: &'static str) {
        self.rejected.get_or_create(&[("reason", reason)]).inc();
    }

    pub fn count_certificate_reload(&self, result: &'static str) {
        self.certificate_reloads.get_or_create(&[("result", result)]).inc();
    }

    pub fn count_config_reload(&self, result: &'static str) {
        self.config_reloads.get_or_create(&[("result", result)]).inc();
    }

    /// The answer to a scrape. `mirror` first refills the gauges that copy other state.
    pub fn render(&self, series: Series, mirror: impl FnOnce(&Self)) -> String {
        let registry = self.registry.lock();
        mirror(self);
        let mut text = String::new();
        // Writing to a String cannot fail.
        if series == Series::All {
            let _ = encode_registry(&mut text, &self.quota_registry);
        }
        let _ = encode(&mut text, &registry);
        text
    }

    pub fn mirror_certificate(&self, expiry: Option<Timestamp>) {
        self.certificate_expiry.set(expiry.map_or(0, Timestamp::as_second));
    }

    pub fn mirror_exceptions(&self, exceptions: &[Exception]) {
        self.exception_remaining.clear();
        for (index, exception) in exceptions.iter().enumerate() {
            let Some(end) = exception.end() else { continue };
            let labels = [
                ("exception", index.to_string()),
                ("policy", listed(exception.policy_ids())),
            ];
            let remaining = end.duration_since(Timestamp::now());
            self.exception_remaining.get_or_create(&labels).set(remaining.as_secs());
        }
    }

    pub fn mirror_watches(&self, staleness: &[(Source, Duration)]) {
        self.view_staleness.clear();
        for (source, since) in staleness {
            let label = source_label(source);
            self.view_staleness.get_or_create(&label).set(since.as_secs_f64());
        }
    }

    pub fn mirror_quotas(&self, view: &View) {
        let summaries = view.usage_view().map(|view| view.summaries()).unwrap_or_default();
        self.quotas.mirror(&summaries);
        self.llmkube.mirror(&summaries);
        if view.reliable_usage().is_some() {
            self.gpu_seconds.forget_deleted_quotas(&summaries);
        }
        self.gpu_seconds.mirror();
    }

    pub fn mirror_view(&self, view: &View) {
        self.view_synced.clear();
        self.view_objects.clear();
        for table in view.store().tables() {
            if table.feed() == Feed::ByName {
                continue;
            }
            let label = source_label(table.source());
            let synced = table.health().is_reliable();
            self.view_synced.get_or_create(&label).set(synced.into());
            self.view_objects.get_or_create(&label).set(table.count() as i64);
        }
    }
}

/// A request adds one to a series, however many of its findings belong there.
fn same_series(a: &Finding, b: &Finding) -> bool {
    if a.policy != b.policy || a.effect != b.effect {
        return false;
    }
    a.effect != Effect::Denied || a.violation.reason == b.violation.reason
}
