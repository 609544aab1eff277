//! The floor: admitd's HTTP and TLS stack, reading each body and parsing nothing.

use admitd_testkit::tls::{identity, server_config};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{Accept, TlsAcceptor};

/// The argument that makes this program the floor.
pub const ROLE: &str = "be-the-floor";

async fn answer(request: http::Request<Incoming>) -> hyper::Result<http::Response<Full<Bytes>>> {
    const ALLOWED: &str =
        r#"{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":"0","allowed":true}}"#;
    request.into_body().collect().await?;
    Ok(http::Response::new(ALLOWED.into()))
}

async fn serve_connection(handshake: Accept<TcpStream>) {
    if let Ok(stream) = handshake.await {
        let http = http1::Builder::new();
        let _ = http.serve_connection(TokioIo::new(stream), service_fn(answer)).await;
    }
}

#[tokio::main]
pub async fn serve(port: u16) {
    let (_, leaf) = identity("localhost");
    let tls = TlsAcceptor::from(server_config(&leaf));
    let listener = TcpListener::bind(("127.0.0.1", port)).await.unwrap();
    while let Ok((stream, _)) = listener.accept().await {
        stream.set_nodelay(true).unwrap();
        tokio::spawn(serve_connection(tls.accept(stream)));
    }
}
