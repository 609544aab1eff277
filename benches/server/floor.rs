//! The floor: admitd's HTTP and TLS stack, reading each body and parsing nothing.

use std::sync::Arc;

use admitd_certs::Resolver;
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
    let resolver = Arc::new(Resolver::default());
    resolver.install(&admitd_testkit::tls::identity("localhost").1).unwrap();
    let builder = rustls::ServerConfig::builder_with_provider(admitd_certs::provider().into());
    let config =
        builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth().with_cert_resolver(resolver);
    let (tls, listener) = (
        tokio_rustls::TlsAcceptor::from(Arc::new(config)),
        tokio::net::TcpListener::bind(("127.0.0.1", port)).await.unwrap(),
    );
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
