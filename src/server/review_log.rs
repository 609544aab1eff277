//! The log lines of a review.

use admitd_core::k8s::text::{clipped, listed};
use admitd_webhooks::engine::verdict::Verdict;
use tracing::{info, warn};

use crate::telemetry::metrics::RequestLabels;
use crate::telemetry::summary::Summary;

const MAX_VIOLATION_LINES: usize = 10;
const MAX_PATHS: usize = 100;
const MAX_PATH_BYTES: usize = 512;

/// A line for each violation and each patch. Of a patch only the paths: its values may be secret.
pub fn log_verdict(request: &Summary, labels: &RequestLabels, verdict: &Verdict) {
    for finding in verdict.findings.iter().take(MAX_VIOLATION_LINES) {
        info!(
            user = &*request.user,
            operation = labels.operation,
            resource = &*labels.resource,
            namespace = &*request.namespace,
            name = &*request.name,
            dry_run = request.dry_run,
            policy = &*finding.policy,
            reason = finding.violation.reason,
            path = finding.violation.path.as_str(),
            detail = finding.violation.message.as_str(),
            "{}",
            finding.effect.as_str()
        );
    }
    if let Some(mutation) = verdict.mutation.as_ref().filter(|_| !verdict.patched_by().is_empty()) {
        let changes = mutation.patch.iter().take(MAX_PATHS);
        info!(
            user = &*request.user,
            operation = labels.operation,
            resource = &*labels.resource,
            namespace = &*request.namespace,
            name = &*request.name,
            dry_run = request.dry_run,
            policy = listed(&mutation.policies),
            paths = listed(changes.map(|change| clipped(change.path().as_str(), MAX_PATH_BYTES))),
            "patched"
        );
    }
}

/// A line for the first such call, the second, the fourth and so on, so that a stranger cannot fill the log.
pub fn log_unauthenticated(labels: &RequestLabels, calls_so_far: u64) {
    if calls_so_far.is_power_of_two() {
        warn!(webhook = &*labels.webhook, calls_so_far, "a call is not authenticated");
    }
}
