//! Which calls go through a proxy.

use std::net::IpAddr;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use http::Uri;
use hyper_util::client::proxy::matcher::Matcher;
use ureq::Proxy;

/// The proxy for a call to `uri`. `rules` are those of the usual environment variables.
pub(super) fn for_call(uri: &Uri, rules: &Matcher) -> Result<Option<Proxy>> {
    let Some(found) = rules.intercept(uri).filter(|_| !uri.host().is_some_and(is_local)) else {
        return Ok(None);
    };
    // The matcher hands a user and a password on only as a header.
    let encoded = found
        .basic_auth()
        .and_then(|header| header.as_bytes().strip_prefix(b"Basic "));
    let user = encoded.and_then(|encoded| BASE64_STANDARD.decode(encoded).ok());
    let user = user.map(|user| format!("://{}@", String::from_utf8_lossy(&user)));
    let url = found
        .uri()
        .to_string()
        .replacen("://", user.as_deref().unwrap_or("://"), 1);
    // An error could quote the password.
    Proxy::new(&url)
        .ok()
        .context("the proxy in the environment is no URL")
        .map(Some)
}

/// A proxy could not reach these, and would see their tokens.
fn is_local(host: &str) -> bool {
    let host = host.trim_matches(['[', ']']).trim_end_matches('.').to_lowercase();
    let is_loopback = host.parse().is_ok_and(|ip: IpAddr| ip.to_canonical().is_loopback());
    is_loopback || host == "localhost" || host.ends_with(".svc") || host.ends_with(".svc.cluster.local")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_scheme_has_its_proxy_and_the_cluster_none() {
        let rules = Matcher::builder()
            .https("http://secure:3128")
            .http("http://user:secret@plain:3128")
            .no("corp.example, 10.0.0.0/8")
            .build();
        let proxy = |url: &str| for_call(&url.parse().unwrap(), &rules).unwrap();
        assert_eq!(proxy("https://api.example.com").unwrap().host(), "secure");
        let plain = proxy("http://svc.example.com").unwrap();
        assert_eq!(
            (plain.host(), plain.username(), plain.password()),
            ("plain", Some("user"), Some("secret"))
        );
        for direct in [
            "https://git.corp.example",
            "http://10.1.2.3:80",
            "https://registry.models.svc:8443",
            "https://registry.models.SVC.cluster.local.",
            "http://localhost:4318",
            "http://127.0.0.9",
            "http://[::1]:4318",
        ] {
            assert_eq!(proxy(direct), None, "{direct}");
        }
    }
}
