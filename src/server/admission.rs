//! The admission listener: one review, from its request to its answer.

mod call;
mod observers;
mod room;

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use admitd_core::admission::review::{Request, Review};
use admitd_core::k8s::weight;
use admitd_quota::ledger::ReservationRequest;
use admitd_webhooks::engine::Caller;
use admitd_webhooks::engine::verdict::Verdict;
use admitd_webhooks::policy::builtin::Builtin;
use admitd_webhooks::policy::builtin::quota::gpu_quota::GpuQuotaPolicy;
use axum::body::Bytes;
use axum::extract::State;
use axum::response::Response;
use axum::{Extension, Router};
use http::{HeaderValue, header};
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::time::{Instant, sleep_until};
use tokio_rustls::TlsAcceptor;

use self::call::Call;
pub use self::observers::{Observers, Recorder};
use self::room::{LEAST_WEIGHT_FOR_RULES, Room};
use super::body::{BufferedBody, Incoming};
use super::connection::{Client, Limits, Shutdown};
use super::deadline::TIMEOUT_MARGIN;
use super::heavy::{HeavyThread, is_heavy};
use super::listener::Server;
use super::rejection::Rejection;
use super::shared::Shared;
use super::shares::Shares;
use crate::live::RulesPass;
use crate::quota::ledger::LedgerClient;
use crate::telemetry::summary::Summary;

const LIMITS: Limits = Limits {
    connections: 1000,
    // The API server keeps idle connections for 90 s, and does not retry a call on one that we close.
    idle: Duration::from_secs(100),
    lifetime: None,
    http1_keep_alive: true,
    http1_buffer: 64 << 10,
    http2_streams: 200,
};
/// The bytes that reviews may hold while they wait for the ledger: of one namespace, and of all.
const WAITING_SHARE: usize = 4 << 20;
const WAITING_TOTAL: usize = 16 << 20;
/// How long a denial for lack of room is delayed. A client that ignores `Retry-After` would else send its large objects
/// as fast as the API server can decode them, and slow every other tenant down.
const PAUSE_WHEN_BUSY: Duration = Duration::from_secs(3);
/// About what a waiting review holds in its reservation, its summary and its task.
const WAITING_REVIEW: usize = 16 << 10;

pub struct Admission {
    shared: Arc<Shared>,
    /// Whether a call without a current token counts as not authenticated.
    needs_tokens: bool,
    authenticated: Room,
    unauthenticated: Room,
    heavy: HeavyThread,
    /// Without a cluster there is no ledger.
    ledger: Option<LedgerClient>,
    waiting_for_ledger: Shares,
    observers: Observers,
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
    Reserving(Box<Judged>, ReservationRequest),
}

async fn handle(
    State(admission): State<Arc<Admission>>,
    Extension(client): Extension<Client>,
    request: axum::extract::Request,
) -> Response {
    let Shared { metrics, tokens, .. } = &*admission.shared;
    let (head, body) = request.into_parts();
    let call = match Call::new(head, &admission.shared, admission.needs_tokens) {
        Ok(call) => call,
        Err(rejection) => return rejection.respond(metrics),
    };
    client.peer.set_authenticated(call.caller == Caller::Authenticated);
    let _late = call.change_tokens_if_late(tokens);
    let mut body = Incoming::new(body);
    match admission.answer(call.clone(), &mut body).await {
        Ok(answer) => {
            let json = HeaderValue::from_static("application/json");
            let mut response = Response::new(answer.into());
            response.headers_mut().insert(header::CONTENT_TYPE, json);
            response
        }
        Err(rejection) if call.failure_shows_token => {
            // Closing the connection on a body that is still being sent would break the call off.
            if !body.discard(call.deadline + TIMEOUT_MARGIN / 2).await {
                tokens.request_change();
            }
            if rejection.is_lack_of_room() {
                sleep_until(call.deadline.min(Instant::now() + PAUSE_WHEN_BUSY)).await;
            }
            rejection.respond_with_denial(body.start(), metrics)
        }
        Err(rejection) => rejection.respond(metrics),
    }
}

impl Admission {
    pub fn new(
        shared: Arc<Shared>,
        ledger: Option<LedgerClient>,
        observers: Observers,
        needs_tokens: bool,
    ) -> io::Result<Self> {
        Ok(Self {
            shared,
            needs_tokens,
            authenticated: Room::for_authenticated(),
            unauthenticated: Room::for_unauthenticated(),
            heavy: HeavyThread::start()?,
            ledger,
            waiting_for_ledger: Shares::new(WAITING_SHARE, WAITING_TOTAL),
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
            tls,
            takes_plain_http: false,
            metrics: Some(metrics),
            shutdown,
        };
        server.run(listener).await;
    }

    fn room(&self, call: &Call) -> &Room {
        match call.caller {
            Caller::Authenticated => &self.authenticated,
            Caller::Unauthenticated => &self.unauthenticated,
        }
    }

    async fn answer(self: &Arc<Self>, call: Call, body: &mut Incoming) -> Result<Bytes, Rejection> {
        let body = self.room(&call).bodies.read(body, call.deadline).await?;
        // What few reviews need is boxed, so that the others have a smaller future.
        let progress = if is_heavy(body.as_ref()) {
            if call.caller == Caller::Unauthenticated {
                return Err(Rejection::TooHeavyForStranger);
            }
            let admission = self.clone();
            let deadline = call.deadline;
            let judge = move |body| async move { admission.judge(call, body).await };
            Box::pin(self.heavy.run(body, deadline, judge)).await?
        } else {
            self.judge(call, body).await?
        };
        match progress {
            Progress::Answered(answer) => Ok(answer),
            Progress::Reserving(judged, request) => Box::pin(self.reserve(judged, request)).await,
        }
    }

    /// Does all that needs the body or a patch, and then frees both.
    async fn judge(&self, call: Call, body: BufferedBody) -> Result<Progress, Rejection> {
        let review = Review::parse(body.as_ref())?;
        let summary = Summary::of(&review)?;
        let room = self.room(&call);
        let live = &self.shared.live;
        let verdict = {
            let run_rules = |pass: RulesPass| {
                let weight = weight::weigh(
                    std::str::from_utf8(body.as_ref()).unwrap_or_default(),
                    room.running_rules.per_namespace(),
                );
                let _place = room
                    .running_rules
                    .enter(&summary.namespace, weight.max(LEAST_WEIGHT_FOR_RULES))?;
                // Another thread takes over this one's connections.
                Ok::<_, Rejection>(tokio::task::block_in_place(pass))
            };
            let mut judging = pin!(live.judge_with(
                |engine| engine.route(&call.path),
                &review.request,
                call.caller,
                call.deadline,
                run_rules
            ));
            match futures::poll!(&mut judging) {
                Poll::Ready(verdict) => verdict,
                Poll::Pending => {
                    // The policies run again after a lookup, so the body has to stay.
                    let _place = room
                        .waiting_for_lookups
                        .enter(&summary.namespace, body.as_ref().len())?;
                    judging.await
                }
            }
        };
        // A reload may have removed the path since the headers came.
        let verdict = verdict?.ok_or(Rejection::Path)?;
        if let Some(record) = &self.observers.recorder
            && call.caller == Caller::Authenticated
        {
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
        match judged.verdict.reservation.take() {
            Some(request) if self.ledger.is_some() && judged.call.caller == Caller::Authenticated => {
                Ok(Progress::Reserving(Box::new(judged), request))
            }
            _ => Ok(Progress::Answered(self.conclude(&judged)?)),
        }
    }

    async fn reserve(&self, mut judged: Box<Judged>, request: ReservationRequest) -> Result<Bytes, Rejection> {
        if let Some(ledger) = &self.ledger {
            let bytes = WAITING_REVIEW + text_bytes(&judged.verdict);
            let _place = self.waiting_for_ledger.enter(&judged.summary.namespace, bytes)?;
            let refusal = ledger.reserve(request, judged.call.deadline).await;
            judged.verdict.refuse_reservation(GpuQuotaPolicy::ID, refusal);
        }
        self.conclude(&judged)
    }

    fn conclude(&self, judged: &Judged) -> Result<Bytes, Rejection> {
        let summary = &judged.summary;
        let answer = judged.verdict.answer(summary.api_version, &summary.uid)?;
        let answer = self.room(&judged.call).bodies.hold(answer)?;
        self.observers.tell(judged, &self.shared);
        Ok(answer)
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
