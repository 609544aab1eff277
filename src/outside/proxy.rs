//! Which calls go through a proxy.

use std::net::IpAddr;

use http::Uri;
use hyper_util::client::proxy::matcher::Matcher;

/// The URL of the proxy for `uri`, by the usual environment variables.
pub(super) fn for_call(uri: &Uri, variable: impl Fn(&str) -> Option<String>) -> Option<String> {
    let given = |name: &str| {
        let spellings = [name.to_owned(), name.to_lowercase()];
        spellings
            .iter()
            .find_map(|name| variable(name).filter(|value| !value.is_empty()))
    };
    let own = match uri.scheme_str() {
        Some("https") => "HTTPS_PROXY",
        _ => "HTTP_PROXY",
    };
    let proxy = given(own).or_else(|| given("ALL_PROXY"))?;
    let matcher = Matcher::builder().all(&proxy).no(given("NO_PROXY").unwrap_or_default());
    let is_proxied = !is_local(uri.host()?) && matcher.build().intercept(uri).is_some();
    is_proxied.then_some(proxy)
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
        let environment = |name: &str| match name {
            "HTTPS_PROXY" => Some("http://secure:3128".to_owned()),
            "http_proxy" => Some("http://user:secret@plain:3128".to_owned()),
            "NO_PROXY" => Some("corp.example, 10.0.0.0/8".to_owned()),
            _ => None,
        };
        let proxy = |url: &str| for_call(&url.parse().unwrap(), environment);
        assert_eq!(proxy("https://api.example.com").unwrap(), "http://secure:3128");
        assert_eq!(
            proxy("http://svc.example.com").unwrap(),
            "http://user:secret@plain:3128"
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
        let only_https = |name: &str| environment(name).filter(|_| name == "HTTPS_PROXY");
        assert_eq!(for_call(&"http://example.com".parse().unwrap(), only_https), None);
    }
}
