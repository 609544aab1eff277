//! `/metrics`, `/healthz` and `/readyz`.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::routing::any;
use http::{StatusCode, header};
use tokio::net::TcpListener;

use super::connection::{Limits, Shutdown};
use super::listener::Server;
use super::shared::Shared;

const LIMITS: Limits = Limits {
    connections: 256,
    idle: Duration::from_secs(5),
    lifetime: Some(Duration::from_secs(30)),
    http1_keep_alive: false,
    http1_buffer: 16 << 10,
    http2_streams: 0,
};
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Answers until the process ends, so also during the drain.
pub async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    let router = Router::new()
        .route("/metrics", any(metrics))
        .route("/healthz", any("ok\n"))
        .route("/readyz", any(readiness))
        .fallback((StatusCode::NOT_FOUND, "there are /metrics, /healthz and /readyz\n"))
        .with_state(shared);
    let server = Server {
        router,
        limits: LIMITS,
        tls: None,
        metrics: None,
        shutdown: Shutdown::default(),
    };
    server.run(listener).await;
}

async fn metrics(State(shared): State<Arc<Shared>>) -> impl IntoResponse {
    let live = &shared.live;
    let text = shared.metrics.render(|metrics| {
        let staleness = live.reflectors(|source, reflector| (*source, reflector.staleness()));
        metrics.mirror_certificate(shared.certificate.expiry());
        metrics.mirror_watches(&staleness);
        let state = live.read();
        metrics.mirror_exceptions(&state.engine.config().exceptions);
        metrics.mirror_view(&state.view);
    });
    ([(header::CONTENT_TYPE, OPEN_METRICS)], text)
}

async fn readiness(State(shared): State<Arc<Shared>>) -> impl IntoResponse {
    if shared.ready.load(Ordering::Relaxed) {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "not ready\n")
    }
}
