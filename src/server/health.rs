//! `/metrics`, `/healthz` and `/readyz`.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use http::StatusCode;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;

use super::connection::Gate;
use super::{Reply, Shared, reply, text_reply};

const CONNECTIONS: usize = 256;

pub async fn serve_health(listener: TcpListener, shared: Arc<Shared>) {
    let gate = Gate::new(listener, CONNECTIONS);
    loop {
        let ((stream, place), shared) = (gate.next().await, shared.clone());
        tokio::spawn(async move {
            let service =
                service_fn(|request| std::future::ready(Ok::<_, Infallible>(answer(request.uri().path(), &shared))));
            let mut http = http1::Builder::new();
            http.timer(TokioTimer::new())
                .header_read_timeout(Duration::from_secs(5))
                .max_buf_size(16 << 10)
                .keep_alive(false);
            let _ = tokio::time::timeout(
                Duration::from_secs(30),
                http.serve_connection(TokioIo::new(stream), service),
            )
            .await;
            drop(place);
        });
    }
}

fn answer(path: &str, shared: &Shared) -> Reply {
    match path {
        "/metrics" => {
            let text = shared.metrics.render(|metrics| {
                metrics.mirror_certificate(shared.certificate.expiry());
                metrics.mirror_watches(
                    &shared
                        .live
                        .reflectors(|source, reflector| (*source, reflector.staleness())),
                );
                metrics.mirror_view(&shared.live.read().view);
            });
            reply(
                StatusCode::OK,
                "application/openmetrics-text; version=1.0.0; charset=utf-8",
                text,
            )
        }
        "/readyz" if !shared.ready.load(Ordering::Relaxed) => text_reply(StatusCode::SERVICE_UNAVAILABLE, "not ready"),
        "/readyz" | "/healthz" => text_reply(StatusCode::OK, "ok"),
        _ => text_reply(StatusCode::NOT_FOUND, "there are /metrics, /healthz and /readyz"),
    }
}
