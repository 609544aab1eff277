//! The settings and the listener of the model-serving API, which the Open Data Hub console calls.

mod router;

use std::time::Duration;

use admitd_webhooks::settings::{ConfigError, decode};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::time::sleep;
use tokio_rustls::TlsAcceptor;
use tracing::{info, warn};

use self::router::router;
use super::address::ListenAddress;
use super::connection::{Limits, Shutdown};
use super::listener::Server;
pub use crate::controller::kserve::serving_api::gateways::permissions;
use crate::kube::Cluster;

/// Low enough that its callers cannot crowd out reviews.
const LIMITS: Limits = Limits {
    connections: 128,
    idle: Duration::from_secs(30),
    lifetime: Some(Duration::from_secs(30)),
    http1_keep_alive: false,
    http1_buffer: 64 << 10,
    http2_streams: 8,
};
const BIND_RETRY: Duration = Duration::from_secs(5);

/// An HTTPS API that tells the Open Data Hub console which Gateways a user's namespace can use.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct ServingApi {
    /// Whether it listens. Default: false.
    enabled: bool,
    /// Its address. Default: :8444.
    #[schemars(with = "String")]
    listen: ListenAddress,
    /// A label selector, as for kubectl, for the Gateways to offer. Default: all.
    gateway_label_selector: String,
}

impl Default for ServingApi {
    fn default() -> Self {
        Self {
            enabled: false,
            listen: ListenAddress::any(8444),
            gateway_label_selector: String::new(),
        }
    }
}

impl ServingApi {
    /// Its settings, if it is enabled.
    pub fn parse(settings: Value) -> Result<Option<Self>, ConfigError> {
        let api: Self = decode(settings, &[]).map_err(|error| error.below("servingApi"))?;
        if !api.enabled {
            return Ok(None);
        }
        Ok(Some(api))
    }
}

/// Listens while the config says so.
pub async fn run(mut settings: watch::Receiver<Option<ServingApi>>, cluster: Cluster, tls: TlsAcceptor) {
    loop {
        let current = settings.borrow_and_update().clone();
        tokio::select! {
            () = serve(current.as_ref(), &cluster, &tls) => {}
            changed = settings.wait_for(|new| *new != current) => {
                if changed.is_err() {
                    return;
                }
            }
        }
    }
}

async fn serve(api: Option<&ServingApi>, cluster: &Cluster, tls: &TlsAcceptor) {
    let Some(api) = api else {
        return std::future::pending().await;
    };
    let listener = bind(api.listen).await;
    info!(address = %api.listen, "the serving API is listening");
    let server = Server {
        router: router(cluster.clone(), api.gateway_label_selector.clone()),
        limits: LIMITS,
        tls: tls.clone(),
        takes_plain_http: false,
        metrics: None,
        shutdown: Shutdown::default(),
    };
    server.run(listener).await;
}

/// A port that is taken is no reason to stop admitting, so it is tried again.
async fn bind(address: ListenAddress) -> TcpListener {
    loop {
        match address.bind().await {
            Ok(listener) => return listener,
            Err(error) => warn!(%address, %error, "the serving API cannot listen"),
        }
        sleep(BIND_RETRY).await;
    }
}
