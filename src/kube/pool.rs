//! The connections to the API server, and leaving them behind when they go silent.
//!
//! After a failover behind a load balancer, open connections stay open and carry nothing. Finding
//! that out one connection at a time takes minutes, so one unanswered call replaces them all.

use std::pin::{Pin, pin};
use std::time::Duration;

use futures::AsyncBufRead;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tracing::warn;

use super::error::{ApiError, ApiResult};

/// A call without an answer after this long casts doubt on every connection.
const SUSPECT_AFTER: Duration = Duration::from_secs(2);
/// An API server that is merely slow must not also get a storm of handshakes.
const BETWEEN_RENEWALS: Duration = Duration::from_secs(10);

pub(super) type Call = Result<http::Request<Vec<u8>>, kube::core::request::Error>;
pub(super) type Body = Pin<Box<dyn AsyncBufRead + Send>>;

struct Connections {
    client: kube::Client,
    renewed_at: Option<Instant>,
}

pub(super) struct Pool {
    config: kube::Config,
    current: watch::Sender<Connections>,
}

impl Pool {
    pub fn new(config: kube::Config) -> kube::Result<Self> {
        let first = Connections {
            client: config.clone().try_into()?,
            renewed_at: None,
        };
        Ok(Self {
            config,
            current: watch::Sender::new(first),
        })
    }

    /// Sends a call, and returns the body of a successful answer. The caller sets the time limit.
    pub async fn send(&self, call: Call) -> ApiResult<Body> {
        let request = call.map_err(ApiError::malformed)?;
        let repeatable = (request.method() == http::Method::GET).then(|| request.clone());
        let renewed = self.renewed();
        let mut answer = pin!(self.send_once(request));
        tokio::select! {
            answer = &mut answer => return answer,
            () = renewed => {}
            () = sleep(SUSPECT_AFTER) => {
                if !self.renew() {
                    return answer.await;
                }
            }
        }
        let Some(request) = repeatable else { return answer.await };
        // The first connection may be only slow, so whichever answers counts.
        tokio::select! {
            answer = answer => answer,
            answer = self.send_once(request) => answer,
        }
    }

    /// Ends when the connections that are open now have been left behind.
    pub fn renewed(&self) -> impl Future<Output = ()> + use<> {
        let mut current = self.current.subscribe();
        async move {
            // It fails only once the pool is gone.
            let _ = current.changed().await;
        }
    }

    async fn send_once(&self, request: http::Request<Vec<u8>>) -> ApiResult<Body> {
        let client = self.current.borrow().client.clone();
        Ok(Box::pin(client.request_stream(request).await?))
    }

    /// Returns whether it did.
    fn renew(&self) -> bool {
        self.current.send_if_modified(|current| {
            if current.renewed_at.is_some_and(|at| at.elapsed() < BETWEEN_RENEWALS) {
                return false;
            }
            let Ok(client) = self.config.clone().try_into() else {
                return false;
            };
            warn!("the API server is slow to answer; opening new connections");
            *current = Connections {
                client,
                renewed_at: Some(Instant::now()),
            };
            true
        })
    }
}
