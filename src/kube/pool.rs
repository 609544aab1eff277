//! The connections to the API server, and leaving them behind when they go silent.
//!
//! After a failover behind a load balancer, open connections stay open and carry nothing. Finding
//! that out one connection at a time takes minutes, so one unanswered call replaces them all.

use std::pin::{Pin, pin};
use std::time::Duration;

use futures::{AsyncBufRead, TryStreamExt};
use http::header::RETRY_AFTER;
use http_body_util::BodyExt;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};
use tracing::warn;

use super::error::{ApiError, ApiResult, within};
use super::throttle::Throttle;

/// A call without an answer after this long casts doubt on every connection.
const SUSPECT_AFTER: Duration = Duration::from_secs(2);
/// An API server that is merely slow must not also get a storm of handshakes.
const BETWEEN_RENEWALS: Duration = Duration::from_secs(10);
/// How often a command repeats a call that the API server has told to wait, as kubectl does.
const COMMAND_RETRIES: usize = 10;

pub(super) type Call = Result<http::Request<Vec<u8>>, kube::core::request::Error>;
pub(super) type Body = Pin<Box<dyn AsyncBufRead + Send>>;

struct Connections {
    client: kube::Client,
    renewed_at: Option<Instant>,
}

/// What a call does when the API server answers with `Retry-After`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum WhenThrottled {
    /// It waits, and is sent again.
    Wait,
    /// It fails, and so do further calls to its path until the wait is over.
    Fail,
}

pub(super) struct Pool {
    config: kube::Config,
    throttle: Throttle,
    when_throttled: WhenThrottled,
    current: watch::Sender<Connections>,
}

impl Pool {
    pub fn new(config: kube::Config, when_throttled: WhenThrottled) -> kube::Result<Self> {
        let first = Connections {
            client: config.clone().try_into()?,
            renewed_at: None,
        };
        Ok(Self {
            config,
            throttle: Throttle::default(),
            when_throttled,
            current: watch::Sender::new(first),
        })
    }

    /// Sends a call, and returns the body of a successful answer. Each try may take `timeout`.
    pub async fn send(&self, call: Call, timeout: Duration) -> ApiResult<Body> {
        let request = call.map_err(ApiError::malformed)?;
        if self.when_throttled == WhenThrottled::Wait {
            for _ in 0..COMMAND_RETRIES {
                let answer = within(timeout, self.try_to_send(request.clone())).await?;
                let end_of_wait = self.throttle.end_of_wait(request.uri().path());
                let is_throttled = answer.as_ref().is_err_and(ApiError::is_throttling);
                match end_of_wait.filter(|_| is_throttled) {
                    Some(end) => sleep_until(end).await,
                    None => return answer,
                }
            }
        }
        within(timeout, self.try_to_send(request)).await?
    }

    async fn try_to_send(&self, request: http::Request<Vec<u8>>) -> ApiResult<Body> {
        self.throttle.check(request.uri().path())?;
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
        let uri = request.uri().clone();
        let (head, body) = client.send(request.map(Into::into)).await?.into_parts();
        if !head.status.is_client_error() && !head.status.is_server_error() {
            let chunks = body.into_data_stream().map_err(std::io::Error::other);
            return Ok(Box::pin(chunks.into_async_read()));
        }
        let error = ApiError::answered(head.status, &body.collect_bytes().await?);
        let seconds = head
            .headers
            .get(RETRY_AFTER)
            .and_then(|value| value.to_str().ok()?.parse().ok());
        if let Some(seconds) = seconds.filter(|_| error.is_throttling()) {
            self.throttle
                .note_refusal(uri.path(), &error, Duration::from_secs(seconds));
        }
        Err(error)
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
