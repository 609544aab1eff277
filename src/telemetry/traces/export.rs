//! The SDK's exporter, fitted to our HTTP client, our log and our count of dropped spans.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, ensure};
use http::{Method, Request, Response, Uri};
use opentelemetry_http::{Bytes, HttpError};
use opentelemetry_otlp::{Protocol, RetryPolicy, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SpanData, SpanExporter};
use prometheus_client::metrics::counter::Counter;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tracing::warn;

use crate::outside::HttpClient;
use crate::telemetry::metrics::Metrics;

#[derive(Debug)]
pub struct CountingExporter {
    otlp: opentelemetry_otlp::SpanExporter,
    room: Arc<Semaphore>,
    dropped: Counter,
}

impl CountingExporter {
    pub fn new(endpoint: &Uri, client: HttpClient, room: Arc<Semaphore>, metrics: Arc<Metrics>) -> Result<Self> {
        let endpoint = endpoint.to_string();
        let base = endpoint.trim_end_matches('/').trim_end_matches("/v1/traces");
        let runtime = Handle::current();
        let otlp = opentelemetry_otlp::SpanExporter::builder()
            .with_http()
            .with_protocol(Protocol::HttpJson)
            .with_endpoint(format!("{base}/v1/traces"))
            .with_retry_policy(RetryPolicy::disabled())
            .with_http_client(Client {
                client,
                runtime,
                was_failing: AtomicBool::new(false),
            })
            .build()?;
        Ok(Self {
            otlp,
            room,
            dropped: metrics.spans_dropped.clone(),
        })
    }
}

impl SpanExporter for CountingExporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let count = batch.len();
        self.room.add_permits(count);
        let outcome = self.otlp.export(batch).await;
        if outcome.is_err() {
            self.dropped.inc_by(count as u64);
        }
        outcome
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.otlp.set_resource(resource);
    }
}

struct Client {
    client: HttpClient,
    /// The SDK calls from a thread of its own.
    runtime: Handle,
    was_failing: AtomicBool,
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Client")
    }
}

impl Client {
    fn post(&self, request: &Request<Bytes>) -> Result<()> {
        let url = request.uri().to_string();
        let body = serde_json::from_slice(request.body())?;
        let sending = self.client.send_json(Method::POST, &url, &[], &body);
        let status = self.runtime.block_on(sending)?.status;
        ensure!((200..300).contains(&status), "the collector answered {status}");
        Ok(())
    }
}

#[async_trait::async_trait]
impl opentelemetry_http::HttpClient for Client {
    /// Logs the cause of a failure, which the SDK replaces with "network error".
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let outcome = self.post(&request);
        let was_failing = self.was_failing.swap(outcome.is_err(), Ordering::Relaxed);
        if let Err(error) = outcome {
            if !was_failing {
                warn!(error = error.to_string(), "cannot export spans");
            }
            return Err(error.into());
        }
        Ok(Response::default())
    }
}
