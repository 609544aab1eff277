//! The log lines of a review.

use admitd_webhooks::admission::review::Request;
use admitd_webhooks::engine::verdict::Verdict;
use admitd_webhooks::k8s::text::listed;
use tracing::info;

use crate::telemetry::metrics::RequestLabels;

const MAX_VIOLATION_LINES: usize = 10;

/// A line for each violation and each patch. Of a patch only the paths: its values may be secret.
pub fn log_verdict(request: &Request, labels: &RequestLabels, verdict: &Verdict) {
    for finding in verdict.findings.iter().take(MAX_VIOLATION_LINES) {
        info!(
            user = &*request.user_info.username,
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
    if let Some(mutation) = &verdict.mutation {
        info!(
            user = &*request.user_info.username,
            operation = labels.operation,
            resource = &*labels.resource,
            namespace = &*request.namespace,
            name = &*request.name,
            dry_run = request.dry_run,
            policy = listed(&mutation.policies),
            paths = listed(mutation.patch.iter().map(|change| change.path())),
            "patched"
        );
    }
}
