//! One review, from its request to its answer.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use admitd_webhooks::admission::review::{BadReview, Request, Review};
use admitd_webhooks::engine::verdict::Verdict;
use admitd_webhooks::k8s::text::listed;
use admitd_webhooks::policy::builtin::Builtin;
use admitd_webhooks::policy::builtin::quota::gpu_quota::GpuQuota;
use http::{HeaderValue, Method, StatusCode, header};
use hyper::body::Incoming;
use tokio::time::Instant;
use tracing::info;

use super::body::{BadBody, Budget};
use super::{Reply, Shared, reply, text_reply};
use crate::quota::ledger::LedgerClient;
use crate::quota::status::Denials;
use crate::telemetry::metrics::RequestLabels;
use crate::telemetry::traces::Tracer;

/// Judging a body above this size takes long enough to hold up others on its thread.
const HEAVY: usize = 256 << 10;

/// Why a request gets an HTTP error.
#[derive(Debug, thiserror::Error)]
enum Rejection {
    #[error("no webhook has this path")]
    Path,
    #[error("reviews are sent by POST")]
    Method,
    #[error(transparent)]
    Body(#[from] BadBody),
    #[error(transparent)]
    Review(#[from] BadReview),
    #[error("cannot write the answer: {0}")]
    Answer(#[from] serde_json::Error),
}

impl Rejection {
    fn status_and_label(&self) -> (StatusCode, &'static str) {
        match self {
            Self::Path => (StatusCode::NOT_FOUND, "path"),
            Self::Method => (StatusCode::METHOD_NOT_ALLOWED, "method"),
            Self::Body(BadBody::TooLarge) => (StatusCode::PAYLOAD_TOO_LARGE, "too-large"),
            Self::Body(BadBody::Busy) => (StatusCode::TOO_MANY_REQUESTS, "busy"),
            Self::Body(BadBody::Slow) => (StatusCode::REQUEST_TIMEOUT, "slow"),
            Self::Body(BadBody::Broken) | Self::Review(_) => (StatusCode::BAD_REQUEST, "malformed"),
            Self::Answer(_) => (StatusCode::INTERNAL_SERVER_ERROR, "internal"),
        }
    }
}

pub struct Admission {
    shared: Arc<Shared>,
    budget: Budget,
    /// Without a cluster there is no ledger.
    ledger_client: Option<LedgerClient>,
    denials: Arc<Denials>,
    tracer: Option<Tracer>,
}

impl Admission {
    pub fn new(
        shared: Arc<Shared>,
        ledger_client: Option<LedgerClient>,
        denials: Arc<Denials>,
        tracer: Option<Tracer>,
    ) -> Self {
        Self {
            shared,
            budget: Budget::new(),
            ledger_client,
            denials,
            tracer,
        }
    }

    pub(super) async fn answer(&self, request: http::Request<Incoming>) -> Reply {
        match self.review(request).await {
            Ok(answer) => reply(StatusCode::OK, "application/json", answer),
            Err(rejection) => {
                let (status, label) = rejection.status_and_label();
                self.count_rejection(label);
                let mut reply = text_reply(status, rejection);
                // With this header, the API server sends the review again.
                if status == StatusCode::TOO_MANY_REQUESTS {
                    reply
                        .headers_mut()
                        .insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
                }
                reply
            }
        }
    }

    pub(super) fn count_rejection(&self, reason: &'static str) {
        self.shared.metrics.rejected.get_or_create(&[("reason", reason)]).inc();
    }

    async fn review(&self, request: http::Request<Incoming>) -> Result<Vec<u8>, Rejection> {
        let ((head, body), started) = (request.into_parts(), Instant::now());
        let webhook = self
            .shared
            .live
            .read()
            .engine
            .route(head.uri.path())
            .ok_or(Rejection::Path)?
            .name
            .clone();
        if head.method != Method::POST {
            return Err(Rejection::Method);
        }
        let deadline = started + time_to_answer(head.uri.query());
        let body = self.budget.read(body, deadline).await?;
        let judged = std::pin::pin!(async {
            let review = Review::parse(&body.bytes)?;
            let verdict = self
                .judge(head.uri.path(), &review.request, deadline)
                .await
                .ok_or(Rejection::Path)?;
            let labels = self.record(webhook, &review.request, &verdict);
            self.shared.metrics.duration.observe(started.elapsed().as_secs_f64());
            if let Some(tracer) = &self.tracer {
                tracer.record(
                    head.headers.get("traceparent"),
                    &labels,
                    &review.request,
                    started.elapsed(),
                );
            }
            Ok(review.answer(&verdict)?)
        });
        if body.bytes.len() > HEAVY {
            tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(judged))
        } else {
            judged.await
        }
    }

    async fn judge(&self, path: &str, request: &Request<'_>, deadline: Instant) -> Option<Verdict> {
        let mut verdict = self
            .shared
            .live
            .judge(|engine| engine.route(path), request, deadline)
            .await?;
        if let (Some(claim), Some(ledger_client)) = (verdict.claim.take(), &self.ledger_client) {
            verdict.refuse_claim(GpuQuota::ID, Box::pin(ledger_client.reserve(claim, deadline)).await);
        }
        Some(verdict)
    }

    /// Counts and logs a verdict.
    fn record(&self, webhook: Arc<str>, request: &Request, verdict: &Verdict) -> RequestLabels {
        let Shared { live, metrics, .. } = &*self.shared;
        let guarded = live
            .read()
            .engine
            .guarded(&request.resource.group, &request.resource.resource)
            .cloned();
        let result = match verdict.mutation {
            Some(_) => "patched",
            None if verdict.allowed() => "allowed",
            None => "denied",
        };
        let resource = guarded.unwrap_or_else(|| "other".into());
        let labels = RequestLabels {
            webhook,
            resource,
            operation: request.operation.as_str(),
            result,
        };
        metrics.requests.get_or_create(&labels).inc();
        metrics.count_verdict(verdict);
        log(request, &labels, verdict);
        let broken: BTreeSet<_> = verdict
            .denials()
            .filter_map(|denial| denial.violation.quota.as_ref())
            .collect();
        for quota in broken.into_iter().filter(|_| !request.dry_run) {
            metrics.count_quota_denial(quota);
            self.denials.add(quota, live);
        }
        labels
    }
}

/// A line for each violation and each patch. Of a patch only the paths: its values may be secret.
fn log(request: &Request, labels: &RequestLabels, verdict: &Verdict) {
    const MAX_LINES: usize = 10;
    let (user, namespace, name) = (&*request.user_info.username, &*request.namespace, &*request.name);
    let (operation, resource, dry_run) = (labels.operation, &*labels.resource, request.dry_run);
    for finding in verdict.findings.iter().take(MAX_LINES) {
        let (policy, violation) = (&*finding.policy, &finding.violation);
        let (reason, path, detail) = (violation.reason, violation.path.as_str(), violation.message.as_str());
        info!(
            user,
            operation,
            resource,
            namespace,
            name,
            dry_run,
            policy,
            reason,
            path,
            detail,
            "{}",
            finding.effect.as_str()
        );
    }
    if let Some(mutation) = &verdict.mutation {
        let (policy, paths) = (
            listed(&mutation.policies),
            listed(mutation.patch.iter().map(|change| change.path())),
        );
        info!(
            user,
            operation, resource, namespace, name, dry_run, policy, paths, "patched"
        );
    }
}

/// The API server's `?timeout=` is the time that it has left, rounded up to a second.
fn time_to_answer(query: Option<&str>) -> Duration {
    let given = query
        .into_iter()
        .flat_map(|query| query.split('&'))
        .find_map(|pair| pair.strip_prefix("timeout="));
    let timeout = given.and_then(|text| text.parse::<jiff::SignedDuration>().ok()?.try_into().ok());
    let timeout = timeout
        .unwrap_or(Duration::from_secs(10))
        .clamp(Duration::from_millis(100), Duration::from_secs(30));
    timeout.saturating_sub(Duration::from_millis(1200)).max(timeout / 3)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_answer_comes_before_the_timeout() {
        let millis = |query| time_to_answer(query).as_millis();
        assert_eq!(millis(Some("a=b&timeout=5s")), 3800);
        assert_eq!(millis(Some("timeout=1s")), 333);
        assert_eq!(millis(Some("timeout=1m0s")), 28_800);
        assert_eq!(
            [millis(None), millis(Some("timeout=soon")), millis(Some("timeout=-1s"))],
            [8800; 3]
        );
    }
}
