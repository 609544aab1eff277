//! The admission listener: one review, from its request to its answer.

use std::collections::BTreeSet;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use admitd_webhooks::admission::review::{Request, Review};
use admitd_webhooks::engine::verdict::Verdict;
use admitd_webhooks::k8s::weight;
use admitd_webhooks::policy::builtin::Builtin;
use admitd_webhooks::policy::builtin::quota::gpu_quota::GpuQuota;
use admitd_webhooks::quota::Claim;
use axum::Router;
use axum::body::Bytes;
use axum::extract::{FromRequest, State};
use axum::response::Response;
use http::{HeaderValue, Method, Uri, header};
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::time::Instant;
use tokio_rustls::TlsAcceptor;

use super::body::{Budget, BufferedBody};
use super::connection::{Limits, Shutdown};
use super::deadline::time_to_answer;
use super::events::DenialEvents;
use super::heavy::{HeavyThread, is_heavy};
use super::listener::Server;
use super::rejection::Rejection;
use super::review_log::log_verdict;
use super::shared::Shared;
use super::shares::Shares;
use crate::kube::live_view::RulesPass;
use crate::quota::ledger::LedgerClient;
use crate::quota::status::Denials;
use crate::telemetry::metrics::RequestLabels;
use crate::telemetry::summary::Summary;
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
/// The bytes of bodies that reviews may hold while they wait for a lookup: of one namespace, and of all.
const LOOKUP_SHARE: usize = 4 << 20;
const LOOKUP_TOTAL: usize = 64 << 20;
/// The bytes that reviews may hold while they wait for the ledger: of one namespace, and of all.
const WAITING_SHARE: usize = 4 << 20;
const WAITING_TOTAL: usize = 16 << 20;
/// About what a waiting review holds in its claim, its summary and its task.
const WAITING_REVIEW: usize = 16 << 10;

/// The weight of the reviews that users' rules may be judging, each on a thread: of one namespace, and of all.
const RULES_SHARE: usize = 12 << 20;
const RULES_TOTAL: usize = 36 << 20;
/// What a lighter one counts as, which bounds those threads.
const RULES_REVIEW: usize = 256 << 10;

/// It gets each review that is judged, with its verdict.
pub type Recorder = Box<dyn Fn(&[u8], &Verdict) + Send + Sync>;

/// Who hears of verdicts, beside the log and the metrics.
pub struct Observers {
    pub denials: Arc<Denials>,
    pub events: Option<DenialEvents>,
    pub recorder: Option<Recorder>,
    pub tracer: Option<Tracer>,
}

pub struct Admission {
    shared: Arc<Shared>,
    budget: Budget,
    heavy: HeavyThread,
    /// Without a cluster there is no ledger.
    ledger: Option<LedgerClient>,
    waiting_for_lookups: Shares,
    waiting_for_ledger: Shares,
    running_rules: Shares,
    observers: Observers,
}

/// What is known of a review before its body is read.
struct Call {
    uri: Uri,
    traceparent: Option<HeaderValue>,
    webhook: Arc<str>,
    started: Instant,
    deadline: Instant,
}

/// Extracts a request to a webhook, within the limits on its body's size, room and time.
struct Received {
    call: Call,
    body: BufferedBody,
}

impl FromRequest<Arc<Admission>> for Received {
    type Rejection = Response;

    async fn from_request(request: axum::extract::Request, admission: &Arc<Admission>) -> Result<Self, Response> {
        let received = admission.receive(request).await;
        received.map_err(|rejection| rejection.respond(&admission.shared.metrics))
    }
}

/// A review that the policies have judged. It no longer holds its body.
struct Judged {
    call: Call,
    summary: Summary,
    resource: Arc<str>,
    verdict: Verdict,
    /// What an Event would be about.
    involved: Option<Value>,
}

enum Progress {
    Answered(Bytes),
    Claims(Box<Judged>, Claim),
}

async fn handle(State(admission): State<Arc<Admission>>, received: Received) -> Response {
    match admission.answer(received).await {
        Ok(answer) => {
            let json = HeaderValue::from_static("application/json");
            let mut response = Response::new(answer.into());
            response.headers_mut().insert(header::CONTENT_TYPE, json);
            response
        }
        Err(rejection) => rejection.respond(&admission.shared.metrics),
    }
}

impl Admission {
    pub fn new(shared: Arc<Shared>, ledger: Option<LedgerClient>, observers: Observers) -> io::Result<Self> {
        Ok(Self {
            shared,
            budget: Budget::new(),
            heavy: HeavyThread::start()?,
            ledger,
            waiting_for_lookups: Shares::new(LOOKUP_SHARE, LOOKUP_TOTAL),
            waiting_for_ledger: Shares::new(WAITING_SHARE, WAITING_TOTAL),
            running_rules: Shares::new(RULES_SHARE, RULES_TOTAL),
            observers,
        })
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

    async fn receive(&self, request: axum::extract::Request) -> Result<Received, Rejection> {
        let started = Instant::now();
        let (mut head, body) = request.into_parts();
        let webhook = self.webhook_at(head.uri.path()).ok_or(Rejection::Path)?;
        if head.method != Method::POST {
            return Err(Rejection::Method);
        }
        let call = Call {
            deadline: started + time_to_answer(head.uri.query()),
            traceparent: head.headers.remove("traceparent"),
            uri: head.uri,
            webhook,
            started,
        };
        let body = self.budget.read(body, call.deadline).await?;
        Ok(Received { call, body })
    }

    fn webhook_at(&self, path: &str) -> Option<Arc<str>> {
        let state = self.shared.live.read();
        state.engine.route(path).map(|route| route.name.clone())
    }

    async fn answer(self: &Arc<Self>, received: Received) -> Result<Bytes, Rejection> {
        let Received { call, body } = received;
        // What few reviews need is boxed, so that the others have a smaller future.
        let progress = if is_heavy(body.as_ref()) {
            let admission = self.clone();
            let deadline = call.deadline;
            let judge = move |body| async move { admission.judge(call, body).await };
            Box::pin(self.heavy.run(body, deadline, judge)).await?
        } else {
            self.judge(call, body).await?
        };
        match progress {
            Progress::Answered(answer) => Ok(answer),
            Progress::Claims(judged, claim) => Box::pin(self.reserve(judged, claim)).await,
        }
    }

    /// Does all that needs the body or a patch, and then frees both.
    async fn judge(&self, call: Call, body: BufferedBody) -> Result<Progress, Rejection> {
        let review = Review::parse(body.as_ref())?;
        let summary = Summary::of(&review)?;
        let path = call.uri.path();
        let live = &self.shared.live;
        let verdict = {
            let run_rules = |pass: RulesPass| {
                let weight = weight::weigh(std::str::from_utf8(body.as_ref()).unwrap_or_default(), RULES_SHARE);
                let _place = self.running_rules.enter(&summary.namespace, weight.max(RULES_REVIEW))?;
                // Another thread takes over this one's connections.
                Ok::<_, Rejection>(tokio::task::block_in_place(pass))
            };
            let mut judging =
                pin!(live.judge_with(|engine| engine.route(path), &review.request, call.deadline, run_rules));
            match futures::poll!(&mut judging) {
                Poll::Ready(verdict) => verdict,
                Poll::Pending => {
                    // The policies run again after a lookup, so the body has to stay.
                    let _place = self
                        .waiting_for_lookups
                        .enter(&summary.namespace, body.as_ref().len())?;
                    judging.await
                }
            }
        };
        // A reload may have removed the path since the headers came.
        let verdict = verdict?.ok_or(Rejection::Path)?;
        if let Some(record) = &self.observers.recorder {
            record(body.as_ref(), &verdict);
        }
        let events = self.observers.events.as_ref();
        let mut judged = Judged {
            involved: events.and_then(|events| events.subject(&review.request, &verdict)),
            verdict,
            resource: self.resource_label(&review.request),
            summary,
            call,
        };
        match judged.verdict.claim.take() {
            Some(claim) if self.ledger.is_some() => Ok(Progress::Claims(Box::new(judged), claim)),
            _ => Ok(Progress::Answered(self.conclude(&judged)?)),
        }
    }

    async fn reserve(&self, mut judged: Box<Judged>, claim: Claim) -> Result<Bytes, Rejection> {
        if let Some(ledger) = &self.ledger {
            let bytes = WAITING_REVIEW + text_bytes(&judged.verdict);
            let _place = self.waiting_for_ledger.enter(&judged.summary.namespace, bytes)?;
            let refusal = ledger.reserve(claim, judged.call.deadline).await;
            judged.verdict.refuse_claim(GpuQuota::ID, refusal);
        }
        self.conclude(&judged)
    }

    fn conclude(&self, judged: &Judged) -> Result<Bytes, Rejection> {
        let summary = &judged.summary;
        let answer = judged.verdict.answer(summary.api_version, &summary.uid)?;
        let answer = self.budget.hold(answer)?;
        self.record(judged);
        Ok(answer)
    }

    /// Counts, logs and traces a verdict.
    fn record(&self, judged: &Judged) {
        let Judged {
            call,
            summary,
            resource,
            verdict,
            involved,
        } = judged;
        let metrics = &self.shared.metrics;
        let labels = RequestLabels {
            webhook: call.webhook.clone(),
            resource: resource.clone(),
            operation: summary.operation.as_str(),
            result: result_label(verdict),
        };
        metrics.requests.get_or_create(&labels).inc();
        metrics.count_verdict(verdict);
        log_verdict(summary, &labels, verdict);
        if !summary.dry_run {
            self.count_quota_denials(verdict);
        }
        if let Some((events, involved)) = self.observers.events.as_ref().zip(involved.as_ref()) {
            events.note(involved, summary, verdict);
        }

        let took = call.started.elapsed();
        metrics.duration.observe(took.as_secs_f64());
        if let Some(tracer) = &self.observers.tracer {
            tracer.record(call.traceparent.as_ref(), &labels, summary, took);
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
            self.observers.denials.add(quota, &self.shared.live);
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

fn text_bytes(verdict: &Verdict) -> usize {
    let mut bytes = 0;
    for finding in &verdict.findings {
        bytes += size_of_val(finding) + finding.violation.path.len() + finding.violation.message.len();
    }
    for advice in &verdict.advice {
        bytes += size_of_val(advice) + advice.path.len() + advice.message.len();
    }
    bytes
}
