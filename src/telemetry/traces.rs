//! A span for each review, exported as OTLP/HTTP with JSON.
//!
//! One kind of span needs little: the OpenTelemetry SDK would need adapters for our HTTP client and
//! our log, and it does not tell how many spans a full queue has dropped.

mod otlp;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use http::{HeaderValue, Method, Uri};
use jiff::Timestamp;
use tokio::sync::mpsc;
use tracing::warn;

use self::otlp::{Attribute, SPAN_KIND_SERVER, Span};
use super::metrics::{Metrics, RequestLabels};
use super::summary::Summary;
use crate::outside::HttpClient;

const QUEUE: usize = 2048;
const BATCH: usize = 512;
/// After a batch that was not full, so that the next one has time to fill.
const PAUSE: Duration = Duration::from_millis(200);

pub struct Tracer {
    queue: mpsc::Sender<Span>,
    metrics: Arc<Metrics>,
}

impl Tracer {
    /// A tracer, and the exporter that sends its spans to `endpoint`.
    pub fn new(endpoint: &Uri, client: HttpClient, metrics: Arc<Metrics>) -> (Self, Exporter) {
        let endpoint = endpoint.to_string();
        let base = endpoint.trim_end_matches('/').trim_end_matches("/v1/traces");
        let (sender, receiver) = mpsc::channel(QUEUE);
        let exporter = Exporter {
            queue: receiver,
            client,
            url: format!("{base}/v1/traces"),
            metrics: metrics.clone(),
        };
        let tracer = Self { queue: sender, metrics };
        (tracer, exporter)
    }

    /// Never waits: when the collector is slow, spans are dropped.
    pub fn record(&self, traceparent: Option<&HeaderValue>, labels: &RequestLabels, request: &Summary, took: Duration) {
        let Ok(slot) = self.queue.try_reserve() else {
            self.metrics.spans_dropped.inc();
            return;
        };
        let parent = traceparent.and_then(Parent::parse).unwrap_or_else(Parent::new_trace);
        let end = Timestamp::now().as_nanosecond().unsigned_abs();
        let start = end.saturating_sub(took.as_nanos());
        slot.send(Span {
            trace_id: parent.trace_id,
            parent_span_id: parent.span_id,
            span_id: format!("{:016x}", fastrand::u64(1..)),
            name: labels.webhook.clone(),
            kind: SPAN_KIND_SERVER,
            start_time_unix_nano: start.to_string(),
            end_time_unix_nano: end.to_string(),
            attributes: vec![
                Attribute::new("admission.uid", &request.uid),
                Attribute::new("admission.operation", labels.operation),
                Attribute::new("admission.resource", &labels.resource),
                Attribute::new("admission.name", &request.name),
                Attribute::new("admission.result", labels.result),
                Attribute::new("k8s.namespace.name", &request.namespace),
            ],
        });
    }
}

/// What a span belongs to.
struct Parent {
    trace_id: String,
    span_id: String,
}

impl Parent {
    /// Reads a W3C `traceparent` header: a version, the trace, the span and flags.
    fn parse(header: &HeaderValue) -> Option<Self> {
        let mut fields = header.to_str().ok()?.split('-');
        let _version = fields.next()?;
        let trace_id = fields.next()?;
        let span_id = fields.next()?;
        if !is_hex(trace_id, 32) || !is_hex(span_id, 16) {
            return None;
        }
        Some(Self {
            trace_id: trace_id.into(),
            span_id: span_id.into(),
        })
    }

    fn new_trace() -> Self {
        Self {
            trace_id: format!("{:032x}", fastrand::u128(1..)),
            span_id: String::new(),
        }
    }
}

fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub struct Exporter {
    queue: mpsc::Receiver<Span>,
    client: HttpClient,
    url: String,
    metrics: Arc<Metrics>,
}

impl Exporter {
    pub async fn run(mut self) {
        let mut was_failing = false;
        loop {
            let mut spans = Vec::new();
            let count = self.queue.recv_many(&mut spans, BATCH).await;
            if count == 0 {
                return;
            }
            match self.export(spans).await {
                Ok(()) => was_failing = false,
                Err(error) => {
                    self.metrics.spans_dropped.inc_by(count as u64);
                    if !was_failing {
                        warn!(error = error.to_string(), "cannot export spans");
                    }
                    was_failing = true;
                }
            }
            if count < BATCH {
                tokio::time::sleep(PAUSE).await;
            }
        }
    }

    async fn export(&self, spans: Vec<Span>) -> Result<()> {
        let body = otlp::export_request(&spans);
        let answer = self.client.send_json(Method::POST, &self.url, &[], &body).await?;
        ensure!(
            (200..300).contains(&answer.status),
            "the collector answered {}",
            answer.status
        );
        Ok(())
    }
}
