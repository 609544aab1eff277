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
use tokio::net::TcpStream;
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
        let form = parse_form(&self.body);
        for (key, value) in self.query.iter().chain(&form) {
            if key == name {
                return value.clone();
            }
        }
        String::new()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

fn parse_form(text: &str) -> Vec<(String, String)> {
    form_urlencoded::parse(text.as_bytes()).into_owned().collect()
}

type Handler<S> = fn(&mut S, &Call) -> (u16, String);

struct Service<S> {
    state: S,
    handler: Handler<S>,
    /// The requests so far.
    calls: Vec<Call>,
}

type Shared<S> = Arc<Mutex<Service<S>>>;

/// Answers each request from a state `S`, which the test may change. It stops when it is dropped.
pub struct Mock<S> {
    pub url: String,
    shared: Shared<S>,
    _runtime: Runtime,
}

impl<S: Send + 'static> Mock<S> {
    pub fn start(state: S, handler: Handler<S>) -> Self {
        Self::start_on(TcpListener::bind("127.0.0.1:0").unwrap(), state, handler)
    }

    pub fn start_on(listener: TcpListener, state: S, handler: Handler<S>) -> Self {
        Self::listen(listener, state, handler, None)
    }

    /// Over HTTPS, with this certificate.
    pub fn start_as(pair: &KeyPair, state: S, handler: Handler<S>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        Self::listen(listener, state, handler, Some(crate::tls::server_config(pair).into()))
    }

    fn listen(listener: TcpListener, state: S, handler: Handler<S>, tls: Option<TlsAcceptor>) -> Self {
        listener.set_nonblocking(true).unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let service = Service {
            state,
            handler,
            calls: Vec::new(),
        };
        let shared = Arc::new(Mutex::new(service));
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        runtime.spawn(serve(listener, tls, shared.clone()));
        Self {
            url,
            shared,
            _runtime: runtime,
        }
    }

    pub fn with<T>(&self, change: impl FnOnce(&mut S) -> T) -> T {
        change(&mut self.shared.lock().unwrap().state)
    }

    /// The requests so far whose path has `part`.
    pub fn calls(&self, part: &str) -> Vec<Call> {
        let service = self.shared.lock().unwrap();
        let calls = service.calls.iter().filter(|call| call.path.contains(part));
        calls.cloned().collect()
    }
}

async fn serve<S: Send + 'static>(listener: TcpListener, tls: Option<TlsAcceptor>, shared: Shared<S>) {
    let listener = tokio::net::TcpListener::from_std(listener).unwrap();
    while let Ok((stream, _)) = listener.accept().await {
        tokio::spawn(serve_connection(stream, tls.clone(), shared.clone()));
    }
}

/// A connection that fails is the client's to report.
async fn serve_connection<S>(stream: TcpStream, tls: Option<TlsAcceptor>, shared: Shared<S>) {
    let http = http1::Builder::new();
    let service = service_fn(move |request| answer(request, shared.clone()));
    let Some(tls) = tls else {
        let _ = http.serve_connection(TokioIo::new(stream), service).await;
        return;
    };
    if let Ok(stream) = tls.accept(stream).await {
        let _ = http.serve_connection(TokioIo::new(stream), service).await;
    }
}

async fn answer<S>(request: Request<Incoming>, shared: Shared<S>) -> hyper::Result<Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    let call = Call {
        method: head.method.to_string(),
        path: head.uri.path().into(),
        query: parse_form(head.uri.query().unwrap_or_default()),
        headers: head.headers,
        body: String::from_utf8_lossy(&body).into(),
    };
    let Service { state, handler, calls } = &mut *shared.lock().unwrap();
    calls.push(call.clone());
    let (status, text) = handler(state, &call);
    // A client that followed redirects would show up under this path.
    let response = Response::builder().status(status).header("location", "/redirected");
    Ok(response.body(text.into()).unwrap())
}
