//! The one HTTP client for services outside the cluster.
//!
//! It trusts the system's CAs (or those in `SSL_CERT_FILE` and `SSL_CERT_DIR`), obeys the proxy
//! variables, follows no redirect, and limits the time and the size of a reply.

use std::time::Duration;

use anyhow::Result;
use ureq::tls::{Certificate, TlsConfig};

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REPLY: u64 = 32 << 20;

#[derive(Clone)]
pub struct Outside(ureq::Agent);

impl Outside {
    pub fn new() -> Self {
        let system = rustls_native_certs::load_native_certs().certs;
        let roots = system.iter().map(|der| Certificate::from_der(der).to_owned());
        let config = ureq::Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(roots.into()).build())
            .timeout_global(Some(TIMEOUT))
            .max_redirects(0)
            .http_status_as_error(false)
            .user_agent(concat!("admitd/", env!("CARGO_PKG_VERSION")));
        Self(config.build().into())
    }

    /// Sends a request, and returns the reply whatever its status.
    pub async fn send(&self, request: http::Request<String>) -> Result<http::Response<Vec<u8>>> {
        let agent = self.0.clone();
        let exchange = move || {
            let (head, body) = request.into_parts();
            let reply = match body.as_str() {
                "" => agent.run(http::Request::from_parts(head, ())),
                body => agent.run(http::Request::from_parts(head, body)),
            };
            let (head, mut body) = reply?.into_parts();
            Ok(http::Response::from_parts(head, body.with_config().limit(MAX_REPLY).read_to_vec()?))
        };
        tokio::task::spawn_blocking(exchange).await?
    }
}
