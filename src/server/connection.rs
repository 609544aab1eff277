//! HTTPS connections: their limits, their timeouts, and how they end.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::{HeaderValue, Version, header};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use tokio::io::AsyncBufReadExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Admission;

const CONNECTIONS: usize = 1000;
/// For the TLS handshake, and then for the first request's headers from their first byte.
const SLOW: Duration = Duration::from_secs(5);
/// The API server keeps idle connections for 90 s, and does not retry a call on one that we close.
const IDLE: Duration = Duration::from_secs(100);
/// A review that began before the end may take this long to finish.
const LAST_CALLS: Duration = Duration::from_secs(12);

/// Accepts connections while there is room for them.
pub struct Gate {
    listener: TcpListener,
    room: Arc<Semaphore>,
}

impl Gate {
    pub fn new(listener: TcpListener, room: usize) -> Self {
        Self {
            listener,
            room: Arc::new(Semaphore::new(room)),
        }
    }

    pub async fn next(&self) -> (TcpStream, OwnedSemaphorePermit) {
        loop {
            match (self.room.clone().acquire_owned().await, self.listener.accept().await) {
                (Ok(place), Ok((stream, _))) => return (stream, place),
                // Out of file descriptors, most likely.
                _ => sleep(Duration::from_millis(50)).await,
            }
        }
    }
}

/// The two stages of stopping.
#[derive(Clone, Default)]
pub struct Shutdown {
    /// Still serving, but each answer asks its client to connect anew, and so to another replica.
    pub draining: CancellationToken,
    /// No new connections, and idle ones close.
    pub closing: CancellationToken,
}

/// Returns once `shutdown` is closing and the last review is answered.
pub async fn serve_admission(listener: TcpListener, tls: TlsAcceptor, admission: Arc<Admission>, shutdown: Shutdown) {
    let (gate, connections) = (Gate::new(listener, CONNECTIONS), TaskTracker::new());
    while let Some((stream, place)) = shutdown.closing.run_until_cancelled(gate.next()).await {
        let served = serve(stream, tls.clone(), admission.clone(), shutdown.clone());
        connections.spawn(async move {
            served.await;
            drop(place);
        });
    }
    drop(gate);
    connections.close();
    let _ = timeout(LAST_CALLS, connections.wait()).await;
}

async fn serve(stream: TcpStream, tls: TlsAcceptor, admission: Arc<Admission>, shutdown: Shutdown) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let Ok(Ok(mut stream)) = timeout(SLOW, tls.accept(stream)).await else {
        admission.count_rejection("handshake");
        return None;
    };
    let closing = shutdown.closing.child_token();
    timeout(IDLE, closing.run_until_cancelled(stream.fill_buf()))
        .await
        .ok()??
        .ok()?;

    struct State {
        admission: Arc<Admission>,
        draining: CancellationToken,
        closing: CancellationToken,
        was_asked: AtomicBool,
    }
    let state = Arc::new(State {
        admission,
        draining: shutdown.draining,
        closing,
        was_asked: AtomicBool::new(false),
    });
    let service = service_fn(|request: http::Request<_>| {
        let (state, version) = (state.clone(), request.version());
        async move {
            state.was_asked.store(true, Ordering::Relaxed);
            let mut reply = state.admission.answer(request).await;
            match version {
                _ if !state.draining.is_cancelled() => {}
                Version::HTTP_2 => state.closing.cancel(),
                _ => drop(
                    reply
                        .headers_mut()
                        .insert(header::CONNECTION, HeaderValue::from_static("close")),
                ),
            }
            Ok::<_, Infallible>(reply)
        }
    });

    let mut http = auto::Builder::new(TokioExecutor::new());
    http.http1()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE)
        .max_buf_size(64 << 10);
    http.http2()
        .timer(TokioTimer::new())
        .keep_alive_interval(IDLE)
        .initial_stream_window_size(64 << 10);
    let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
    let http = if is_http2 { http.http2_only() } else { http.http1_only() };
    let mut connection = std::pin::pin!(http.serve_connection(TokioIo::new(stream), service));
    let dawdles = async {
        sleep(SLOW).await;
        if state.was_asked.load(Ordering::Relaxed) {
            std::future::pending().await
        }
    };
    let is_slow = tokio::select! {
        biased;
        ended = connection.as_mut() => return ended.ok(),
        () = dawdles => true,
        () = state.closing.cancelled() => false,
    };
    connection.as_mut().graceful_shutdown();
    // HTTP/2 may have a request on its way, which the notice of shutdown lets through.
    let patience = if is_slow {
        Duration::from_secs(is_http2.into())
    } else {
        LAST_CALLS
    };
    timeout(patience, connection).await.ok()?.ok()
}
