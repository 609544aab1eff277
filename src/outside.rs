//! The one HTTP client for services outside the cluster.
//!
//! It trusts the system's CAs and those that it is given, obeys the proxy variables, follows no
//! redirect, and limits the time and the size of a reply. Its errors quote neither a header nor a body.

mod proxy;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use http::Method;
use parking_lot::Mutex;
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
    /// By the URL of their proxy.
    agents: Arc<Mutex<HashMap<Option<String>, ureq::Agent>>>,
}

impl HttpClient {
    /// A client that also trusts the CAs in a PEM file, if one is given.
    pub fn trusting(mut self, file: Option<&Path>) -> Result<Self> {
        let Some(file) = file else { return Ok(self) };
        let roots = read_certificates(file).with_context(|| format!("cannot read {}", file.display()))?;
        ensure!(!roots.is_empty(), "there is no certificate in {}", file.display());
        self.extra_roots.extend(roots);
        self.agents = Arc::default();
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
        let proxy = request
            .uri_ref()
            .and_then(|uri| proxy::for_call(uri, |name| std::env::var(name).ok()));
        let agent = self.agent(proxy)?;
        let mut reply = match body {
            Some(body) => {
                let request = request.header("content-type", body.content_type);
                agent.run(request.body(body.text)?)?
            }
            None => agent.run(request.body(())?)?,
        };
        let bytes = reply.body_mut().with_config().limit(MAX_REPLY).read_to_vec()?;
        Ok(Answer {
            status: reply.status().as_u16(),
            json: serde_json::from_slice(&bytes).unwrap_or_default(),
        })
    }

    fn agent(&self, proxy_url: Option<String>) -> Result<ureq::Agent> {
        let proxy = proxy_url.as_deref().map(ureq::Proxy::new).transpose();
        // The URL may hold a password.
        let proxy = proxy.ok().context("the proxy in the environment is no URL")?;
        let mut agents = self.agents.lock();
        Ok(agents.entry(proxy_url).or_insert_with(|| self.new_agent(proxy)).clone())
    }

    fn new_agent(&self, proxy: Option<ureq::Proxy>) -> ureq::Agent {
        let system_roots = rustls_native_certs::load_native_certs().certs;
        let roots = system_roots
            .iter()
            .chain(&self.extra_roots)
            .map(|der| Certificate::from_der(der).to_owned());
        let config = ureq::Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(roots.into()).build())
            .proxy(proxy)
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
