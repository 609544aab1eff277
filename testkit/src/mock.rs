//! An outside web service, on loopback.

use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use admitd_certs::KeyPair;
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::runtime::{Builder, Runtime};
use tokio_rustls::TlsAcceptor;

/// One request.
#[derive(Clone, Debug)]
pub struct Call {
    pub method: String,
    pub path: String,
    pub query: Vec<(String, String)>,
    pub headers: HeaderMap,
    pub body: String,
}

impl Call {
    /// A parameter of the query or of a form; empty if there is none.
    pub fn parameter(&self, name: &str) -> String {
        let mut all = self
            .query
            .iter()
            .cloned()
            .chain(form_urlencoded::parse(self.body.as_bytes()).into_owned());
        all.find(|(key, _)| key == name).unwrap_or_default().1
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

type Handler<S> = fn(&mut S, &Call) -> (u16, String);

/// A mock's state, and the requests so far.
type Shared<S> = Arc<Mutex<(S, Vec<Call>)>>;

/// Answers each request from a state `S`, which the test may change. It stops when it is dropped.
pub struct Mock<S> {
    pub url: String,
    shared: Shared<S>,
    _runtime: Runtime,
}

impl<S: Send + 'static> Mock<S> {
    pub fn start(state: S, handler: Handler<S>) -> Self {
        Self::listen(state, handler, None)
    }

    /// Over HTTPS, with this certificate.
    pub fn start_as(pair: &KeyPair, state: S, handler: Handler<S>) -> Self {
        Self::listen(state, handler, Some(crate::tls::server_config(pair).into()))
    }

    fn listen(state: S, handler: Handler<S>, tls: Option<TlsAcceptor>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!(
            "{}://{}",
            if tls.is_some() { "https" } else { "http" },
            listener.local_addr().unwrap()
        );
        let shared = Arc::new(Mutex::new((state, Vec::new())));
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        runtime.spawn(serve(listener, tls, shared.clone(), handler));
        Self {
            url,
            shared,
            _runtime: runtime,
        }
    }

    pub fn with<T>(&self, change: impl FnOnce(&mut S) -> T) -> T {
        change(&mut self.shared.lock().unwrap().0)
    }

    /// The requests so far whose path has `part`.
    pub fn calls(&self, part: &str) -> Vec<Call> {
        self.shared
            .lock()
            .unwrap()
            .1
            .iter()
            .filter(|call| call.path.contains(part))
            .cloned()
            .collect()
    }
}

async fn serve<S: Send + 'static>(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    shared: Shared<S>,
    handler: Handler<S>,
) {
    let listener = tokio::net::TcpListener::from_std(listener).unwrap();
    while let Ok((stream, _)) = listener.accept().await {
        let (tls, shared) = (tls.clone(), shared.clone());
        tokio::spawn(async move {
            let (http, service) = (
                http1::Builder::new(),
                service_fn(move |request| answer(request, shared.clone(), handler)),
            );
            match tls {
                Some(tls) => http
                    .serve_connection(TokioIo::new(tls.accept(stream).await.ok()?), service)
                    .await
                    .ok(),
                None => http.serve_connection(TokioIo::new(stream), service).await.ok(),
            }
        });
    }
}

async fn answer<S>(
    request: Request<Incoming>,
    shared: Shared<S>,
    handler: Handler<S>,
) -> hyper::Result<Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let body = String::from_utf8_lossy(&body.collect().await?.to_bytes()).into();
    let query = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes())
        .into_owned()
        .collect();
    let call = Call {
        method: head.method.to_string(),
        path: head.uri.path().into(),
        query,
        headers: head.headers,
        body,
    };
    let (state, calls) = &mut *shared.lock().unwrap();
    calls.push(call.clone());
    let (status, text) = handler(state, &call);
    // A client that followed redirects would show up under this path.
    Ok(Response::builder()
        .status(status)
        .header("location", "/redirected")
        .body(text.into())
        .unwrap())
}
