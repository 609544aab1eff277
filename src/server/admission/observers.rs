//! Telling of a verdict: in the metrics, the log, the quotas' status, an Event and a trace.

use std::collections::BTreeSet;
use std::sync::Arc;

use admitd_webhooks::engine::Caller;
use admitd_webhooks::engine::verdict::Verdict;

use super::Judged;
use crate::quota::status::counts::Counts;
use crate::server::events::DenialEvents;
use crate::server::review_log::{log_unauthenticated, log_verdict};
use crate::server::shared::Shared;
use crate::telemetry::metrics::RequestLabels;
use crate::telemetry::traces::Tracer;

/// It gets each review that is judged, with its verdict.
pub type Recorder = Box<dyn Fn(&[u8], &Verdict) + Send + Sync>;

/// Who hears of verdicts, beside the log and the metrics.
pub struct Observers {
    pub denials: Arc<Counts>,
    pub events: Option<DenialEvents>,
    pub recorder: Option<Recorder>,
    pub tracer: Option<Tracer>,
}

impl Observers {
    pub(super) fn tell(&self, judged: &Judged, shared: &Shared) {
        let Judged {
            call,
            summary,
            resource,
            verdict,
            involved,
        } = judged;
        let metrics = &shared.metrics;
        let labels = RequestLabels {
            webhook: call.webhook.clone(),
            resource: resource.clone(),
            operation: summary.operation.as_str(),
            result: result_label(verdict),
        };
        metrics.requests.get_or_create(&labels).inc();
        metrics.count_verdict(verdict);
        if call.caller == Caller::Unauthenticated {
            // Its user and its object may be made up, so none of its text goes any further.
            let earlier = metrics.unauthenticated.inc();
            return log_unauthenticated(&labels, earlier + 1);
        }
        log_verdict(summary, &labels, verdict);
        if !summary.dry_run {
            self.count_quota_denials(verdict, shared);
        }
        if let Some((events, involved)) = self.events.as_ref().zip(involved.as_ref()) {
            events.note(involved, summary, verdict);
        }

        let took = call.started.elapsed();
        metrics.duration.observe(took.as_secs_f64());
        if let Some(tracer) = &self.tracer {
            tracer.record(call.traceparent.as_ref(), &labels, summary, took);
        }
    }

    fn count_quota_denials(&self, verdict: &Verdict, shared: &Shared) {
        let quotas: BTreeSet<_> = verdict
            .refusals()
            .filter_map(|denial| denial.violation.quota.as_ref())
            .collect();
        for quota in quotas {
            shared.metrics.count_quota_denial(quota);
            self.denials.add(quota, &shared.live);
        }
    }
}

fn result_label(verdict: &Verdict) -> &'static str {
    if !verdict.patched_by().is_empty() {
        "patched"
    } else if verdict.allowed() {
        "allowed"
    } else {
        "denied"
    }
}
