//! The floor: admitd's HTTP and TLS stack, reading each body and parsing nothing.

use admitd_testkit::tls::{identity, server_config};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;

/// The argument that makes this program the floor.
pub const ROLE: &str = "be-the-floor";

async fn answer(request: http::Request<Incoming>) -> hyper::Result<http::Response<Full<Bytes>>> {
    const ALLOWED: &str =
        r#"{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":"0","allowed":true}}"#;
    request.into_body().collect().await?;
    Ok(http::Response::new(ALLOWED.into()))
}

#[tokio::main]
pub async fn serve(port: u16) {
    let tls = tokio_rustls::TlsAcceptor::from(server_config(&identity("localhost").1));
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await.unwrap();
    while let Ok((stream, _)) = listener.accept().await {
        stream.set_nodelay(true).unwrap();
        let handshake = tls.accept(stream);
        tokio::spawn(async move {
            let stream = TokioIo::new(handshake.await.ok()?);
            hyper::server::conn::http1::Builder::new()
                .serve_connection(stream, hyper::service::service_fn(answer))
                .await
                .ok()
        });
    }
}
