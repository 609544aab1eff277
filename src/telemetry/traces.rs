//! A span for each review, exported as OTLP/HTTP with JSON.
//!
//! One kind of span needs little, and the OpenTelemetry SDK would double the build.

use std::sync::Arc;
use std::time::Duration;

use admitd_webhooks::admission::review::Request;
use http::{HeaderValue, Uri};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tracing::warn;

use super::metrics::{Metrics, RequestLabels};
use crate::outside::HttpClient;

const QUEUE: usize = 2048;
const BATCH: usize = 512;
const PAUSE: Duration = Duration::from_millis(200);

pub struct Tracer {
    queue: mpsc::Sender<Value>,
    metrics: Arc<Metrics>,
}

impl Tracer {
    /// A tracer, and the task that sends its spans to `endpoint`.
    pub fn new(endpoint: &Uri, client: HttpClient, metrics: Arc<Metrics>) -> (Self, impl Future<Output = ()> + use<>) {
        let base = endpoint.to_string();
        let url = format!(
            "{}/v1/traces",
            base.trim_end_matches('/').trim_end_matches("/v1/traces")
        );
        let (queue, spans) = mpsc::channel(QUEUE);
        (
            Self {
                queue,
                metrics: metrics.clone(),
            },
            export(client, url, spans, metrics),
        )
    }

    /// Never waits: when the collector is slow, spans are dropped.
    pub fn record(&self, traceparent: Option<&HeaderValue>, labels: &RequestLabels, request: &Request, took: Duration) {
        let Ok(slot) = self.queue.try_reserve() else {
            self.metrics.spans_dropped.inc();
            return;
        };
        let fresh = || (format!("{:032x}", fastrand::u128(1..)), "");
        let (trace, parent) = traceparent
            .and_then(parent)
            .map_or_else(fresh, |(trace, span)| (trace.into(), span));
        let end = Timestamp::now().as_nanosecond().unsigned_abs();
        slot.send(json!({
            "traceId": trace,
            "parentSpanId": parent,
            "spanId": format!("{:016x}", fastrand::u64(1..)),
            "name": labels.webhook,
            // SPAN_KIND_SERVER
            "kind": 2,
            "startTimeUnixNano": end.saturating_sub(took.as_nanos()).to_string(),
            "endTimeUnixNano": end.to_string(),
            "attributes": attributes(&[
                ("admission.uid", &request.uid),
                ("admission.operation", labels.operation),
                ("admission.resource", &labels.resource),
                ("admission.name", &request.name),
                ("admission.result", labels.result),
                ("k8s.namespace.name", &request.namespace),
            ]),
        }));
    }
}

/// The trace and the span in a W3C `traceparent` header.
fn parent(header: &HeaderValue) -> Option<(&str, &str)> {
    let mut parts = header.to_str().ok()?.split('-').skip(1);
    let mut hex = |digits| {
        parts
            .next()
            .filter(|id| id.len() == digits && id.bytes().all(|b| b.is_ascii_hexdigit()))
    };
    Some((hex(32)?, hex(16)?))
}

fn attributes(pairs: &[(&str, &str)]) -> Value {
    let short = |text: &str| text.chars().take(253).collect::<String>();
    pairs
        .iter()
        .map(|(key, value)| json!({"key": key, "value": {"stringValue": short(value)}}))
        .collect()
}

async fn export(client: HttpClient, url: String, mut queue: mpsc::Receiver<Value>, metrics: Arc<Metrics>) {
    let (mut spans, mut complained) = (Vec::new(), false);
    let resource = attributes(&[
        ("service.name", "admitd"),
        ("service.version", env!("CARGO_PKG_VERSION")),
    ]);
    while queue.recv_many(&mut spans, BATCH).await > 0 {
        let scope = json!({"scope": {"name": "admitd"}, "spans": spans});
        let body = json!({"resourceSpans": [{"resource": {"attributes": resource}, "scopeSpans": [scope]}]});
        let sent = async {
            let status = client.send_json(http::Method::POST, &url, &[], &body).await?.status;
            anyhow::ensure!((200..300).contains(&status), "the collector answered {status}");
            Ok(())
        };
        match sent.await {
            Ok(()) => complained = false,
            Err(error) => {
                metrics.spans_dropped.inc_by(spans.len() as u64);
                if !std::mem::replace(&mut complained, true) {
                    warn!(error = error.to_string(), "cannot export spans");
                }
            }
        }
        if std::mem::take(&mut spans).len() < BATCH {
            tokio::time::sleep(PAUSE).await;
        }
    }
}
