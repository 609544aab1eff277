//! One HTTP connection: its limits, its timeouts, and how it ends.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::response::Response;
use http::{HeaderValue, Request, Version, header};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use parking_lot::Mutex;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncWrite};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

use super::peers::Peer;

/// For the first request's headers, from their first byte.
const FIRST_HEADERS_TIMEOUT: Duration = Duration::from_secs(5);
/// A request that began before the end may take this long to finish.
pub const GRACE_PERIOD: Duration = Duration::from_secs(12);
const HTTP2_STREAM_WINDOW: u32 = 64 << 10;

/// What a listener allows its clients.
#[derive(Clone, Copy)]
pub struct Limits {
    pub connections: usize,
    /// How long a connection stays open while no request begins or ends on it.
    pub idle: Duration,
    /// When a connection is cut off, whatever it is doing.
    pub lifetime: Option<Duration>,
    pub http1_keep_alive: bool,
    /// In bytes. A request's headers must fit.
    pub http1_buffer: usize,
    pub http2_streams: u32,
}

/// The two stages of stopping.
#[derive(Clone, Default)]
pub struct Shutdown {
    /// Still serving, but each answer asks its client to connect anew, and so to another replica.
    pub draining: CancellationToken,
    /// No new connections, and idle ones close.
    pub closing: CancellationToken,
}

#[derive(Clone, Copy)]
pub enum Protocol {
    Http1,
    Http2,
}

pub trait Stream: AsyncBufRead + AsyncWrite + Send + Unpin + 'static {}

impl<S: AsyncBufRead + AsyncWrite + Send + Unpin + 'static> Stream for S {}

/// Who has sent a request, and how. Each request has it as an extension.
#[derive(Clone)]
pub struct Client {
    pub peer: Arc<Peer>,
    pub is_encrypted: bool,
}

pub struct Connection {
    router: Router,
    client: Client,
    limits: Limits,
    draining: CancellationToken,
    /// Closes this connection alone.
    closing: CancellationToken,
    /// When a request last began or ended.
    last_active: Mutex<Option<Instant>>,
}

impl Connection {
    pub fn new(router: Router, limits: Limits, client: Client, shutdown: &Shutdown) -> Arc<Self> {
        Arc::new(Self {
            router,
            client,
            limits,
            draining: shutdown.draining.clone(),
            closing: shutdown.closing.child_token(),
            last_active: Mutex::new(None),
        })
    }

    pub async fn serve(self: Arc<Self>, stream: impl Stream, protocol: Protocol) {
        let lifetime = self.limits.lifetime;
        let serving = self.serve_requests(stream, protocol);
        match lifetime {
            Some(lifetime) => timeout(lifetime, serving).await.unwrap_or_default(),
            None => serving.await,
        }
    }

    async fn serve_requests(self: Arc<Self>, mut stream: impl Stream, protocol: Protocol) {
        // A client may connect well before it has a request.
        let first_byte = self.closing.run_until_cancelled(stream.fill_buf());
        let Ok(Some(Ok(_))) = timeout(self.limits.idle, first_byte).await else {
            return;
        };

        let builder = self.builder(protocol);
        let service = service_fn(|request| self.clone().respond(request));
        let mut http = pin!(builder.serve_connection(TokioIo::new(stream), service));
        let grace_period = tokio::select! {
            biased;
            _ = http.as_mut() => return,
            grace_period = self.until_timed_out(protocol) => grace_period,
            () = self.closing.cancelled() => GRACE_PERIOD,
        };
        http.as_mut().graceful_shutdown();
        let _ = timeout(grace_period, http).await;
    }

    fn builder(&self, protocol: Protocol) -> auto::Builder<TokioExecutor> {
        let mut builder = auto::Builder::new(TokioExecutor::new());
        builder
            .http1()
            .header_read_timeout(None)
            .keep_alive(self.limits.http1_keep_alive)
            .max_buf_size(self.limits.http1_buffer);
        builder
            .http2()
            .max_concurrent_streams(self.limits.http2_streams)
            // Or a few streams that wait for room would use up the window of all others.
            .initial_connection_window_size(self.limits.http2_streams * HTTP2_STREAM_WINDOW)
            .initial_stream_window_size(HTTP2_STREAM_WINDOW);
        match protocol {
            Protocol::Http1 => builder.http1_only(),
            Protocol::Http2 => builder.http2_only(),
        }
    }

    async fn respond(self: Arc<Self>, mut request: Request<Incoming>) -> Result<Response, Infallible> {
        let version = request.version();
        request.extensions_mut().insert(self.client.clone());
        self.note_activity();
        let mut response = self.router.clone().oneshot(request).await?;
        self.note_activity();
        if self.draining.is_cancelled() {
            if version == Version::HTTP_2 {
                self.closing.cancel();
            } else {
                let close = HeaderValue::from_static("close");
                response.headers_mut().insert(header::CONNECTION, close);
            }
        }
        Ok(response)
    }

    fn note_activity(&self) {
        *self.last_active.lock() = Some(Instant::now());
    }

    /// `None` before the first request.
    fn idle_deadline(&self) -> Option<Instant> {
        let last_active = *self.last_active.lock();
        last_active.map(|instant| instant + self.limits.idle)
    }

    /// Waits until the client is too slow or has gone idle, and returns its grace period.
    ///
    /// hyper has no idle timeout for HTTP/2, and its timeout for HTTP/1 costs a timer for each request.
    async fn until_timed_out(&self, protocol: Protocol) -> Duration {
        sleep(FIRST_HEADERS_TIMEOUT).await;
        while let Some(deadline) = self.idle_deadline() {
            if deadline <= Instant::now() {
                return GRACE_PERIOD;
            }
            sleep_until(deadline).await;
        }
        // There has been no request. With HTTP/2 one may be on its way, which the GOAWAY lets through.
        match protocol {
            Protocol::Http1 => Duration::ZERO,
            Protocol::Http2 => Duration::from_secs(1),
        }
    }
}

#[cfg(test)]
mod tests {
    use axum::body::Body;
    use hyper::client::conn::{http1, http2};
    use tokio::io::{BufReader, DuplexStream};
    use tokio::task::JoinHandle;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);
    const LIMITS: Limits = Limits {
        connections: 1,
        idle: Duration::from_secs(100),
        lifetime: None,
        http1_keep_alive: true,
        http1_buffer: 64 << 10,
        http2_streams: 1,
    };

    /// The client's end of a new connection.
    fn connect(protocol: Protocol, shutdown: &Shutdown) -> TokioIo<DuplexStream> {
        let (client, server) = tokio::io::duplex(4096);
        let loopback = Client {
            peer: Peer::new([127, 0, 0, 1].into()),
            is_encrypted: true,
        };
        let connection = Connection::new(Router::new(), LIMITS, loopback, shutdown);
        tokio::spawn(connection.serve(BufReader::new(server), protocol));
        TokioIo::new(client)
    }

    fn request() -> Request<Body> {
        Request::get("https://localhost/").body(Body::empty()).unwrap()
    }

    async fn closes_within<T>(time: Duration, client: &mut JoinHandle<T>) -> bool {
        timeout(time, client).await.is_ok()
    }

    /// Requests keep the connection open, and it closes on time after the last.
    async fn assert_closes_when_idle<T>(mut client: JoinHandle<T>, mut send: impl AsyncFnMut()) {
        for _ in 0..3 {
            send().await;
            assert!(!closes_within(LIMITS.idle - SECOND, &mut client).await);
        }
        assert!(closes_within(2 * SECOND, &mut client).await);
    }

    #[tokio::test(start_paused = true)]
    async fn an_http1_connection_closes_when_it_is_idle() {
        let stream = connect(Protocol::Http1, &Shutdown::default());
        let (mut sender, client) = http1::handshake(stream).await.unwrap();
        let send = async || drop(sender.send_request(request()).await.unwrap());
        assert_closes_when_idle(tokio::spawn(client), send).await;
    }

    #[tokio::test(start_paused = true)]
    async fn an_http2_connection_closes_when_it_is_idle() {
        let stream = connect(Protocol::Http2, &Shutdown::default());
        let (mut sender, client) = http2::handshake(TokioExecutor::new(), stream).await.unwrap();
        let send = async || drop(sender.send_request(request()).await.unwrap());
        assert_closes_when_idle(tokio::spawn(client), send).await;
    }

    #[tokio::test(start_paused = true)]
    async fn while_draining_an_http2_connection_closes_after_its_next_answer() {
        let shutdown = Shutdown::default();
        let stream = connect(Protocol::Http2, &shutdown);
        let (mut sender, client) = http2::handshake(TokioExecutor::new(), stream).await.unwrap();
        let mut client = tokio::spawn(client);
        shutdown.draining.cancel();
        assert!(!closes_within(SECOND, &mut client).await);
        sender.send_request(request()).await.unwrap();
        assert!(closes_within(SECOND, &mut client).await);
    }
}
