//! The admission listener: one review, from its request to its answer.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use admitd_webhooks::admission::review::{BadReview, Request, Review};
use admitd_webhooks::engine::verdict::Verdict;
use admitd_webhooks::policy::builtin::Builtin;
use admitd_webhooks::policy::builtin::quota::gpu_quota::GpuQuota;
use axum::Router;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode, header};
use jiff::SignedDuration;
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio::task::block_in_place;
use tokio::time::Instant;
use tokio_rustls::TlsAcceptor;

use super::body::{BadBody, Budget};
use super::connection::{Limits, Shutdown};
use super::listener::Server;
use super::review_log::log_verdict;
use super::shared::Shared;
use crate::quota::ledger::LedgerClient;
use crate::quota::status::Denials;
use crate::telemetry::metrics::RequestLabels;
use crate::telemetry::traces::Tracer;

const LIMITS: Limits = Limits {
    connections: 1000,
    // The API server keeps idle connections for 90 s, and does not retry a call on one that we close.
    idle: Duration::from_secs(100),
    lifetime: None,
    http1_keep_alive: true,
    http1_buffer: 64 << 10,
    http2_streams: 200,
};
/// Judging a body above this size takes long enough to hold up others on its thread.
const LARGE_BODY: usize = 256 << 10;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const MIN_TIMEOUT: Duration = Duration::from_millis(100);
const MAX_TIMEOUT: Duration = Duration::from_secs(30);
/// The API server's `?timeout=` is the time that it has left, rounded up to a second.
const TIMEOUT_MARGIN: Duration = Duration::from_millis(1200);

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
    ledger: Option<LedgerClient>,
    denials: Arc<Denials>,
    tracer: Option<Tracer>,
}

/// What is known of a review before its body is read.
struct Call {
    head: Parts,
    webhook: Arc<str>,
    started: Instant,
    deadline: Instant,
}

async fn handle(State(admission): State<Arc<Admission>>, request: axum::extract::Request) -> Response {
    match admission.answer(request).await {
        Ok(answer) => {
            let json = HeaderValue::from_static("application/json");
            let mut response = Response::new(answer.into());
            response.headers_mut().insert(header::CONTENT_TYPE, json);
            response
        }
        Err(rejection) => admission.reject(&rejection),
    }
}

impl Admission {
    pub fn new(
        shared: Arc<Shared>,
        ledger: Option<LedgerClient>,
        denials: Arc<Denials>,
        tracer: Option<Tracer>,
    ) -> Self {
        Self {
            shared,
            budget: Budget::new(),
            ledger,
            denials,
            tracer,
        }
    }

    /// Returns once `shutdown` is closing and the last review is answered.
    pub async fn serve(self, listener: TcpListener, tls: TlsAcceptor, shutdown: Shutdown) {
        let metrics = self.shared.metrics.clone();
        // The paths change with the config, so one handler takes them all and asks the engine.
        let router = Router::new().fallback(handle).with_state(Arc::new(self));
        let server = Server {
            router,
            limits: LIMITS,
            tls: Some(tls),
            metrics: Some(metrics),
            shutdown,
        };
        server.run(listener).await;
    }

    fn reject(&self, rejection: &Rejection) -> Response {
        let (status, label) = rejection.status_and_label();
        self.shared.metrics.count_rejection(label);
        let text = format!("{rejection}\n");
        if status == StatusCode::TOO_MANY_REQUESTS {
            // With this header, the API server sends the review again.
            return (status, [(header::RETRY_AFTER, "1")], text).into_response();
        }
        (status, text).into_response()
    }

    async fn answer(&self, request: axum::extract::Request) -> Result<Vec<u8>, Rejection> {
        let started = Instant::now();
        let (head, body) = request.into_parts();
        let webhook = self.webhook_at(head.uri.path()).ok_or(Rejection::Path)?;
        if head.method != Method::POST {
            return Err(Rejection::Method);
        }
        let deadline = started + time_to_answer(head.uri.query());
        let body = self.budget.read(body, deadline).await?;

        let call = Call {
            head,
            webhook,
            started,
            deadline,
        };
        let reviewing = pin!(self.review(&call, &body.bytes));
        if body.bytes.len() > LARGE_BODY {
            return block_in_place(|| Handle::current().block_on(reviewing));
        }
        reviewing.await
    }

    fn webhook_at(&self, path: &str) -> Option<Arc<str>> {
        let state = self.shared.live.read();
        state.engine.route(path).map(|route| route.name.clone())
    }

    async fn review(&self, call: &Call, body: &[u8]) -> Result<Vec<u8>, Rejection> {
        let review = Review::parse(body)?;
        let verdict = self.judge(call, &review.request).await?;
        self.record(call, &review.request, &verdict);
        Ok(review.answer(&verdict)?)
    }

    async fn judge(&self, call: &Call, request: &Request<'_>) -> Result<Verdict, Rejection> {
        let path = call.head.uri.path();
        let live = &self.shared.live;
        let verdict = live.judge(|engine| engine.route(path), request, call.deadline).await;
        // A reload may have removed the path since the headers came.
        let mut verdict = verdict.ok_or(Rejection::Path)?;
        if let Some(claim) = verdict.claim.take()
            && let Some(ledger) = &self.ledger
        {
            // Boxed, so that the reviews that reserve nothing have a smaller future.
            let refusal = Box::pin(ledger.reserve(claim, call.deadline)).await;
            verdict.refuse_claim(GpuQuota::ID, refusal);
        }
        Ok(verdict)
    }

    /// Counts, logs and traces a verdict.
    fn record(&self, call: &Call, request: &Request, verdict: &Verdict) {
        let metrics = &self.shared.metrics;
        let labels = RequestLabels {
            webhook: call.webhook.clone(),
            resource: self.resource_label(request),
            operation: request.operation.as_str(),
            result: result_label(verdict),
        };
        metrics.requests.get_or_create(&labels).inc();
        metrics.count_verdict(verdict);
        log_verdict(request, &labels, verdict);
        if !request.dry_run {
            self.count_quota_denials(verdict);
        }

        let took = call.started.elapsed();
        metrics.duration.observe(took.as_secs_f64());
        if let Some(tracer) = &self.tracer {
            tracer.record(call.head.headers.get("traceparent"), &labels, request, took);
        }
    }

    /// Only a guarded resource is named, so that a client cannot add series.
    fn resource_label(&self, request: &Request) -> Arc<str> {
        let state = self.shared.live.read();
        match state
            .engine
            .guarded(&request.resource.group, &request.resource.resource)
        {
            Some(name) => name.clone(),
            None => "other".into(),
        }
    }

    fn count_quota_denials(&self, verdict: &Verdict) {
        let quotas: BTreeSet<_> = verdict
            .denials()
            .filter_map(|denial| denial.violation.quota.as_ref())
            .collect();
        for quota in quotas {
            self.shared.metrics.count_quota_denial(quota);
            self.denials.add(quota, &self.shared.live);
        }
    }
}

fn result_label(verdict: &Verdict) -> &'static str {
    if verdict.mutation.is_some() {
        "patched"
    } else if verdict.allowed() {
        "allowed"
    } else {
        "denied"
    }
}

fn time_to_answer(query: Option<&str>) -> Duration {
    let timeout = query.and_then(timeout_parameter).unwrap_or(DEFAULT_TIMEOUT);
    let timeout = timeout.clamp(MIN_TIMEOUT, MAX_TIMEOUT);
    timeout.saturating_sub(TIMEOUT_MARGIN).max(timeout / 3)
}

fn timeout_parameter(query: &str) -> Option<Duration> {
    let text = query.split('&').find_map(|pair| pair.strip_prefix("timeout="))?;
    let timeout: SignedDuration = text.parse().ok()?;
    timeout.try_into().ok()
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
        assert_eq!(millis(None), 8800);
        assert_eq!(millis(Some("timeout=soon")), 8800);
        assert_eq!(millis(Some("timeout=-1s")), 8800);
    }
}
