//! `/metrics`, `/healthz` and `/readyz`.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use axum::extract::State;
use axum::response::IntoResponse;
use axum::routing::any;
use axum::{Extension, Router};
use http::{HeaderMap, StatusCode, header};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use super::connection::{Client, Limits, Shutdown};
use super::listener::Server;
use super::scrapers::{Decision, Scrapers, bearer_token};
use super::shared::Shared;
use crate::kube::Cluster;
use crate::telemetry::metrics::Series;

const LIMITS: Limits = Limits {
    connections: 256,
    idle: Duration::from_secs(5),
    lifetime: Some(Duration::from_secs(30)),
    http1_keep_alive: false,
    http1_buffer: 16 << 10,
    http2_streams: 0,
};
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Refusal = (StatusCode, &'static str);

struct Health {
    shared: Arc<Shared>,
    /// Without a cluster, no token can be checked.
    scrapers: Option<Scrapers>,
}

/// Answers until the process ends, so also during the drain. Probes come over HTTP, and tokens over HTTPS.
pub async fn serve(listener: TcpListener, tls: TlsAcceptor, shared: Arc<Shared>, cluster: Option<Cluster>) {
    let scrapers = cluster.map(Scrapers::new);
    let router = Router::new()
        .route("/metrics", any(metrics))
        .route("/healthz", any("ok\n"))
        .route("/readyz", any(readiness))
        .fallback((StatusCode::NOT_FOUND, "there are /metrics, /healthz and /readyz\n"))
        .with_state(Arc::new(Health { shared, scrapers }));
    let server = Server {
        router,
        limits: LIMITS,
        tls,
        takes_plain_http: true,
        metrics: None,
        shutdown: Shutdown::default(),
    };
    server.run(listener).await;
}

impl Health {
    /// The series that `client` may read. A token that does not count is an error, so that a scrape which is
    /// meant to have the quotas does not go without them unnoticed.
    async fn series_for(&self, client: &Client, headers: &HeaderMap) -> Result<Series, Refusal> {
        // Not all of 127.0.0.0/8: Istio's sidecar passes other Pods' calls on from 127.0.0.6.
        let address = client.peer.address;
        if address == Ipv4Addr::LOCALHOST || address == Ipv6Addr::LOCALHOST {
            return Ok(Series::All);
        }
        let Some((token, scrapers)) = bearer_token(headers).zip(self.scrapers.as_ref()) else {
            return Ok(Series::WithoutQuotas);
        };
        if !client.is_encrypted {
            return Err((
                StatusCode::BAD_REQUEST,
                "send the token over HTTPS, to this same port\n",
            ));
        }
        match scrapers.decide(token).await {
            Ok(Decision::Allowed) => {
                client.peer.set_authenticated(true);
                Ok(Series::All)
            }
            Ok(Decision::InvalidToken) => Err((StatusCode::UNAUTHORIZED, "the token is not valid\n")),
            Ok(Decision::Forbidden) => Err((StatusCode::FORBIDDEN, "the token's user may not get /metrics\n")),
            Err(error) if error.is_forbidden() => Err((
                StatusCode::SERVICE_UNAVAILABLE,
                "admitd may not create TokenReviews and SubjectAccessReviews; renew its RBAC\n",
            )),
            // While the API server cannot be asked, the health series are needed most.
            Err(_) => Ok(Series::WithoutQuotas),
        }
    }
}

async fn metrics(
    State(health): State<Arc<Health>>,
    Extension(client): Extension<Client>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Refusal> {
    let series = health.series_for(&client, &headers).await?;
    let shared = &health.shared;
    let live = &shared.live;
    let text = shared.metrics.render(series, |metrics| {
        let staleness = live.reflectors(|source, reflector| (*source, reflector.staleness()));
        metrics.mirror_certificate(shared.certificate.expiry());
        metrics.mirror_watches(&staleness);
        let state = live.read();
        metrics.mirror_exceptions(&state.engine.config().exceptions);
        metrics.mirror_view(&state.view);
        if series == Series::All {
            metrics.mirror_quotas(&state.view);
        }
    });
    Ok(([(header::CONTENT_TYPE, OPEN_METRICS)], text))
}

async fn readiness(State(health): State<Arc<Health>>) -> impl IntoResponse {
    if health.shared.ready.load(Ordering::Relaxed) {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "not ready\n")
    }
}
