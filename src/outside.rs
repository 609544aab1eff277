//! The one HTTP client for services outside the cluster.
//!
//! It trusts the system's CAs and those that it is given, obeys the proxy variables, follows no
//! redirect, and limits the time and the size of a reply. Its errors quote neither a header nor a body.

mod proxy;

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use http::Method;
use hyper_util::client::proxy::matcher::Matcher;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::{self, PemObject};
use serde_json::Value;
use ureq::tls::{Certificate, TlsConfig};

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REPLY: u64 = 32 << 20;

type Pairs<'a> = &'a [(&'a str, &'a str)];

/// A reply of any status. It has no `Debug`, since it may hold a token.
pub struct Answer {
    pub status: u16,
    /// Null if the body is not JSON.
    pub json: Value,
}

/// A query string, or the body of a form.
pub fn form(pairs: Pairs) -> String {
    form_urlencoded::Serializer::new(String::new())
        .extend_pairs(pairs)
        .finish()
}

/// Someone else's text, as one segment of a URL's path.
pub fn path_segment(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    // "." and ".." would move within the path.
    let only_dots = text.bytes().all(|byte| byte == b'.');
    let escaped = if only_dots { NON_ALPHANUMERIC } else { RESERVED };
    utf8_percent_encode(text, escaped).to_string()
}

struct Body {
    content_type: &'static str,
    text: String,
}

/// Most installs never call out, so the system's CAs are loaded only for the first call.
#[derive(Clone, Default)]
pub struct HttpClient {
    extra_roots: Vec<CertificateDer<'static>>,
    agent: Arc<OnceLock<ureq::Agent>>,
}

impl HttpClient {
    /// A client that also trusts the CAs in a PEM file, if one is given.
    pub fn trusting(mut self, file: Option<&Path>) -> Result<Self> {
        let Some(file) = file else { return Ok(self) };
        let roots = read_certificates(file).with_context(|| format!("cannot read {}", file.display()))?;
        ensure!(!roots.is_empty(), "there is no certificate in {}", file.display());
        self.extra_roots.extend(roots);
        self.agent = Arc::default();
        Ok(self)
    }

    pub async fn get(&self, url: &str, headers: Pairs<'_>) -> Result<Answer> {
        self.send(Method::GET, url, headers, None).await
    }

    pub async fn post_form(&self, url: &str, headers: Pairs<'_>, fields: Pairs<'_>) -> Result<Answer> {
        let body = Body {
            content_type: "application/x-www-form-urlencoded",
            text: form(fields),
        };
        self.send(Method::POST, url, headers, Some(body)).await
    }

    pub async fn send_json(&self, method: Method, url: &str, headers: Pairs<'_>, body: &Value) -> Result<Answer> {
        let body = Body {
            content_type: "application/json",
            text: body.to_string(),
        };
        self.send(method, url, headers, Some(body)).await
    }

    async fn send(&self, method: Method, url: &str, headers: Pairs<'_>, body: Option<Body>) -> Result<Answer> {
        let mut request = http::Request::builder().method(method).uri(url);
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let client = self.clone();
        tokio::task::spawn_blocking(move || client.send_blocking(request, body)).await?
    }

    fn send_blocking(&self, request: http::request::Builder, body: Option<Body>) -> Result<Answer> {
        let mut reply = match body {
            Some(body) => self.run(request.header("content-type", body.content_type).body(body.text)?)?,
            None => self.run(request.body(())?)?,
        };
        let bytes = reply.body_mut().with_config().limit(MAX_REPLY).read_to_vec()?;
        Ok(Answer {
            status: reply.status().as_u16(),
            json: serde_json::from_slice(&bytes).unwrap_or_default(),
        })
    }

    fn run(&self, request: http::Request<impl ureq::AsSendBody>) -> Result<http::Response<ureq::Body>> {
        let proxy = proxy::for_call(request.uri(), &Matcher::from_env())?;
        let agent = self.agent.get_or_init(|| self.new_agent());
        Ok(agent.run(agent.configure_request(request).proxy(proxy).build())?)
    }

    fn new_agent(&self) -> ureq::Agent {
        let system_roots = rustls_native_certs::load_native_certs().certs;
        let roots = system_roots
            .iter()
            .chain(&self.extra_roots)
            .map(|der| Certificate::from_der(der).to_owned());
        let config = ureq::Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(roots.into()).build())
            .timeout_global(Some(TIMEOUT))
            .max_redirects(0)
            .http_status_as_error(false)
            .user_agent(concat!("admitd/", env!("CARGO_PKG_VERSION")));
        config.build().into()
    }
}

fn read_certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, pem::Error> {
    CertificateDer::pem_file_iter(file)?.collect()
}
