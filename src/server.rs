//! The two listeners: HTTPS for reviews, plain HTTP for probes and metrics.

mod admission;
mod body;
mod connection;
pub mod file_watch;
mod health;
pub mod registration;
pub mod serving_api;
pub mod tls;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use admitd_certs::Resolver;
use bytes::Bytes;
use http::{Response, StatusCode, header};
use http_body_util::Full;

pub use admission::Admission;
pub use connection::{Gate, Shutdown, serve_admission};
pub use health::serve_health;

use crate::kube::live_view::LiveView;
use crate::telemetry::metrics::Metrics;

/// What both listeners look at.
pub struct Shared {
    pub live: Arc<LiveView>,
    pub metrics: Arc<Metrics>,
    pub certificate: Arc<Resolver>,
    pub ready: AtomicBool,
}

pub type Reply = Response<Full<Bytes>>;

pub fn reply(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Reply {
    let mut reply = Response::new(Full::new(body.into()));
    *reply.status_mut() = status;
    reply
        .headers_mut()
        .insert(header::CONTENT_TYPE, header::HeaderValue::from_static(content_type));
    reply
}

fn text_reply(status: StatusCode, text: impl std::fmt::Display) -> Reply {
    reply(status, "text/plain; charset=utf-8", format!("{text}\n"))
}
