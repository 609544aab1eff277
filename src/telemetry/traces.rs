//! A span for each review, exported as OTLP/HTTP with JSON.

mod export;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use http::{HeaderValue, Uri};
use opentelemetry::KeyValue;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanBuilder, SpanKind, TracerProvider};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{BatchConfigBuilder, BatchSpanProcessor, Sampler, SdkTracer, SdkTracerProvider};
use tokio::sync::Semaphore;

use self::export::CountingExporter;
use super::metrics::{Metrics, RequestLabels};
use super::summary::Summary;
use crate::outside::HttpClient;

const QUEUE: usize = 2048;
const PAUSE: Duration = Duration::from_millis(200);

pub struct Tracer {
    tracer: SdkTracer,
    /// A permit for each free place in the SDK's queue, which does not tell when it drops a span.
    room: Arc<Semaphore>,
    metrics: Arc<Metrics>,
}

impl Tracer {
    pub fn new(endpoint: &Uri, client: HttpClient, metrics: Arc<Metrics>) -> Result<Self> {
        let room = Arc::new(Semaphore::new(QUEUE));
        let exporter = CountingExporter::new(endpoint, client, room.clone(), metrics.clone())?;
        let batches = BatchConfigBuilder::default()
            .with_max_queue_size(QUEUE)
            .with_scheduled_delay(PAUSE);
        let processor = BatchSpanProcessor::builder(exporter).with_batch_config(batches.build());
        let service = Resource::builder_empty()
            .with_service_name("admitd")
            .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
        let provider = SdkTracerProvider::builder()
            // A span that is not sampled would never give its permit back.
            .with_sampler(Sampler::AlwaysOn)
            .with_resource(service.build())
            .with_span_processor(processor.build())
            .build();
        let tracer = provider.tracer("admitd");
        Ok(Self { tracer, room, metrics })
    }

    /// Never waits: when the collector is slow, spans are dropped.
    pub fn record(&self, traceparent: Option<&HeaderValue>, labels: &RequestLabels, request: &Summary, took: Duration) {
        let Ok(place) = self.room.try_acquire() else {
            self.metrics.spans_dropped.inc();
            return;
        };
        place.forget();
        let mut headers = HashMap::new();
        if let Some(Ok(text)) = traceparent.map(HeaderValue::to_str) {
            headers.insert("traceparent".to_string(), text.to_string());
        }
        let parent = TraceContextPropagator::new().extract(&headers);
        // It ends as it is dropped.
        SpanBuilder::from_name(labels.webhook.to_string())
            .with_kind(SpanKind::Server)
            .with_start_time(SystemTime::now() - took)
            .with_attributes([
                KeyValue::new("admission.uid", request.uid.clone()),
                KeyValue::new("admission.operation", labels.operation),
                KeyValue::new("admission.resource", labels.resource.clone()),
                KeyValue::new("admission.name", request.name.clone()),
                KeyValue::new("admission.result", labels.result),
                KeyValue::new("k8s.namespace.name", request.namespace.clone()),
            ])
            .start_with_context(&self.tracer, &parent);
    }
}
