//! The model-serving API, which the Open Data Hub console calls. It keeps nothing: each request
//! is answered from the API server.

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Duration;

use admitd_webhooks::policy::settings::{ConfigError, decode};
use http::{HeaderValue, Method, StatusCode, header};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tracing::{info, warn};

pub use gateways::permissions;

use super::{Gate, Reply, reply};
use crate::controller::kserve::serving_api::error::Refusal;
use crate::controller::kserve::serving_api::{gateways, samples};
use crate::kube::Cluster;

/// Few enough that its callers cannot crowd out reviews.
const CONNECTIONS: usize = 128;
const CONNECTION_TIME: Duration = Duration::from_secs(30);

/// An HTTPS API that tells the Open Data Hub console which Gateways a user's namespace can use.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct ServingApi {
    /// Whether it listens. Default: false.
    enabled: bool,
    /// Its address. Default: 0.0.0.0:8444.
    listen: SocketAddr,
    /// A label selector, as for kubectl, for the Gateways to offer. Default: all.
    gateway_label_selector: String,
}

impl Default for ServingApi {
    fn default() -> Self {
        Self {
            enabled: false,
            listen: ([0, 0, 0, 0], 8444).into(),
            gateway_label_selector: String::new(),
        }
    }
}

impl ServingApi {
    /// Its settings, if it is enabled.
    pub fn parse(settings: Value) -> Result<Option<Self>, ConfigError> {
        Ok(Some(decode::<Self>(settings, &[]).map_err(|error| error.below("servingApi"))?).filter(|api| api.enabled))
    }
}

/// Listens while the config says so.
pub async fn run(mut settings: watch::Receiver<Option<ServingApi>>, cluster: Cluster, tls: TlsAcceptor) {
    loop {
        let current = settings.borrow_and_update().clone();
        let serving = futures::future::OptionFuture::from(current.as_ref().map(|api| listen(api, &cluster, &tls)));
        tokio::select! {
            Some(()) = serving => {}
            Ok(_) = settings.wait_for(|new| *new != current) => {}
            else => return,
        }
    }
}

/// A port that is taken is no reason to stop admitting, so it is tried again.
async fn listen(api: &ServingApi, cluster: &Cluster, tls: &TlsAcceptor) {
    let gate = match TcpListener::bind(api.listen).await {
        Ok(listener) => Gate::new(listener, CONNECTIONS),
        Err(error) => {
            warn!(address = %api.listen, %error, "the serving API cannot listen");
            return sleep(Duration::from_secs(5)).await;
        }
    };
    info!(address = %api.listen, "the serving API is listening");
    loop {
        let (stream, place) = gate.next().await;
        let (handshake, cluster, selector) = (tls.accept(stream), cluster.clone(), api.gateway_label_selector.clone());
        tokio::spawn(async move {
            let (stream, _place) = (timeout(Duration::from_secs(5), handshake).await.ok()?.ok()?, place);
            let service = service_fn(move |request| answer(request, cluster.clone(), selector.clone()));
            let mut http = auto::Builder::new(TokioExecutor::new());
            http.http1()
                .keep_alive(false)
                .max_buf_size(64 << 10)
                .http2()
                .max_concurrent_streams(8);
            timeout(CONNECTION_TIME, http.serve_connection(TokioIo::new(stream), service))
                .await
                .ok()?
                .ok()
        });
    }
}

async fn answer(request: http::Request<Incoming>, cluster: Cluster, selector: String) -> Result<Reply, Infallible> {
    let query: HashMap<_, _> = form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes()).collect();
    let parameter = |name: &str| query.get(name).map_or("", |value| value);
    let as_json = |status, body: Value| reply(status, "application/json", body.to_string());
    let outcome = match request.uri().path() {
        _ if request.method() != Method::GET => Err(Refusal(StatusCode::METHOD_NOT_ALLOWED, "only GET is served")),
        "/healthz" | "/readyz" => Ok(as_json(StatusCode::OK, json!({"status": "ok"}))),
        "/api/v1/gateways" => {
            let token = request
                .headers()
                .get(header::AUTHORIZATION)
                .and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
            let usable = gateways::usable(&cluster, token.unwrap_or_default(), parameter("namespace"), &selector).await;
            usable.map(|gateways| as_json(StatusCode::OK, json!({"gateways": gateways})))
        }
        "/api/v1/samples/llm-d" => samples::of(parameter("type"), parameter("topology"))
            .map(|yaml| reply(StatusCode::OK, "application/yaml", yaml)),
        _ => Err(Refusal(StatusCode::NOT_FOUND, "there is no such path")),
    };
    let mut reply = outcome.unwrap_or_else(|Refusal(status, error)| as_json(status, json!({"error": error})));
    reply
        .headers_mut()
        .insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    Ok(reply)
}
