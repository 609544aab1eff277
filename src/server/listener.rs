//! The accept loop of every listener. `axum::serve` has neither TLS nor a limit on connections.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use tokio::io::BufReader;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::TaskTracker;

use super::connection::{Connection, GRACE_PERIOD, Limits, Protocol, Shutdown};
use crate::telemetry::metrics::Metrics;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
const ACCEPT_RETRY: Duration = Duration::from_millis(50);

pub struct Server {
    pub router: Router,
    pub limits: Limits,
    /// Without it, plain HTTP/1.1.
    pub tls: Option<TlsAcceptor>,
    /// Where failed handshakes are counted, if anywhere.
    pub metrics: Option<Arc<Metrics>>,
    pub shutdown: Shutdown,
}

impl Server {
    /// Returns once `shutdown` is closing and the last request is answered.
    pub async fn run(self, listener: TcpListener) {
        let server = Arc::new(self);
        let slots = Arc::new(Semaphore::new(server.limits.connections));
        let connections = TaskTracker::new();
        let closing = &server.shutdown.closing;
        while let Some((stream, slot)) = closing.run_until_cancelled(accept(&listener, &slots)).await {
            let server = server.clone();
            connections.spawn(async move {
                server.serve(stream).await;
                drop(slot);
            });
        }
        drop(listener);
        connections.close();
        let _ = timeout(GRACE_PERIOD, connections.wait()).await;
    }

    async fn serve(&self, stream: TcpStream) {
        if stream.set_nodelay(true).is_err() {
            return;
        }
        let connection = Connection::new(self.router.clone(), self.limits, &self.shutdown);
        let Some(tls) = &self.tls else {
            return connection.serve(BufReader::new(stream), Protocol::Http1).await;
        };
        let Ok(Ok(stream)) = timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await else {
            if let Some(metrics) = &self.metrics {
                metrics.count_rejection("handshake");
            }
            return;
        };
        let (_, session) = stream.get_ref();
        let protocol = match session.alpn_protocol() {
            Some(b"h2") => Protocol::Http2,
            _ => Protocol::Http1,
        };
        connection.serve(stream, protocol).await;
    }
}

/// Waits for a free slot, and then for a client.
async fn accept(listener: &TcpListener, slots: &Arc<Semaphore>) -> (TcpStream, OwnedSemaphorePermit) {
    loop {
        if let Ok(slot) = slots.clone().acquire_owned().await
            && let Ok((stream, _)) = listener.accept().await
        {
            return (stream, slot);
        }
        // Out of file descriptors, most likely.
        sleep(ACCEPT_RETRY).await;
    }
}
