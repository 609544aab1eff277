//! The accept loop of every listener. `axum::serve` has neither TLS nor a limit on connections.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use tokio::io::BufReader;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::TaskTracker;

use super::connection::{Client, Connection, GRACE_PERIOD, Limits, Protocol, Shutdown};
use super::peers::{Peer, Peers};
use crate::telemetry::metrics::Metrics;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
const ACCEPT_RETRY: Duration = Duration::from_millis(50);
/// The first byte that a TLS client sends. No HTTP request starts with it.
const TLS_HANDSHAKE: u8 = 0x16;

pub struct Server {
    pub router: Router,
    pub limits: Limits,
    pub tls: TlsAcceptor,
    /// Whether the port takes plain HTTP/1.1 as well.
    pub takes_plain_http: bool,
    /// Where failed handshakes are counted, if anywhere.
    pub metrics: Option<Arc<Metrics>>,
    pub shutdown: Shutdown,
}

impl Server {
    /// Returns once `shutdown` is closing and the last request is answered.
    pub async fn run(self, listener: TcpListener) {
        let server = Arc::new(self);
        let peers = Arc::new(Peers::new(server.limits.connections));
        let connections = TaskTracker::new();
        while let Some(accepted) = server.shutdown.closing.run_until_cancelled(listener.accept()).await {
            let Ok((stream, address)) = accepted else {
                // Out of file descriptors, most likely.
                peers.evict_one();
                sleep(ACCEPT_RETRY).await;
                continue;
            };
            let peer = Peer::new(address.ip());
            peers.add(peer.clone());
            let (server, peers) = (server.clone(), peers.clone());
            connections.spawn(async move {
                let serving = server.serve(stream, peer.clone());
                peer.evicted.run_until_cancelled(serving).await;
                peers.remove(&peer);
            });
            // An evicted connection closes in its own task, which a flood of new ones must not outrun.
            tokio::task::yield_now().await;
        }
        drop(listener);
        connections.close();
        let _ = timeout(GRACE_PERIOD, connections.wait()).await;
    }

    async fn serve(&self, stream: TcpStream, peer: Arc<Peer>) {
        if stream.set_nodelay(true).is_err() {
            return;
        }
        let mut first_byte = [TLS_HANDSHAKE];
        if self.takes_plain_http && timeout(self.limits.idle, stream.peek(&mut first_byte)).await.is_err() {
            return;
        }
        let is_encrypted = first_byte == [TLS_HANDSHAKE];
        let client = Client { peer, is_encrypted };
        let connection = Connection::new(self.router.clone(), self.limits, client, &self.shutdown);
        if !is_encrypted {
            return connection.serve(BufReader::new(stream), Protocol::Http1).await;
        }
        let Ok(Ok(stream)) = timeout(HANDSHAKE_TIMEOUT, self.tls.accept(stream)).await else {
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
