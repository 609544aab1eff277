//! URLs. As in Go, only the scheme is normalized, so that a policy sees what was written.

use std::collections::HashMap;

use cel::Value;
use fluent_uri::UriRef;
use percent_encoding::{AsciiSet, utf8_percent_encode};

use super::{Library, Text};

/// Go takes these outside the host, where the RFC does not. What is not ASCII is always encoded.
const TOLERATED: &AsciiSet = &AsciiSet::EMPTY
    .add(b' ')
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'[')
    .add(b'\\')
    .add(b']')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Url {
    scheme: String,
    /// With its port.
    host: String,
    hostname: String,
    port: String,
    path: String,
    query: String,
}
opaque!(Url, "kubernetes.URL");

pub(super) fn declare(env: &mut Library) {
    declare!(env, Function "url", |text: Text| Url::parse(&text)?);
    declare!(env, Function "isURL", |text: Text| Url::parse(&text).is_some());
    declare!(env, Method "getScheme", |url: Url| url.scheme);
    declare!(env, Method "getHost", |url: Url| url.host);
    declare!(env, Method "getHostname", |url: Url| url.hostname);
    declare!(env, Method "getPort", |url: Url| url.port);
    declare!(env, Method "getEscapedPath", |url: Url| url.path);
    declare!(env, Method "getQuery", |url: Url| url.parameters());
}

impl Url {
    /// An absolute URL, or an absolute path.
    pub fn parse(text: &str) -> Option<Self> {
        let host_start = text
            .find("//")
            .filter(|at| !text[..*at].contains(['/', '?', '#']))
            .map(|at| at + 2);
        let host_end = host_start.map_or(0, |start| {
            text[start..]
                .find(['/', '?', '#'])
                .map_or(text.len(), |end| start + end)
        });
        let (head, tail) = text.split_at(host_end);
        let encoded = format!("{head}{}", utf8_percent_encode(tail, TOLERATED));
        let parsed = UriRef::parse(encoded.as_str()).ok()?;
        if !parsed.has_scheme() && !text.starts_with('/') {
            return None;
        }
        let mut url = Self {
            scheme: parsed
                .scheme()
                .map(|scheme| scheme.as_str().to_lowercase())
                .unwrap_or_default(),
            path: Some(parsed.path().as_str())
                .filter(|path| path.starts_with('/'))
                .unwrap_or_default()
                .into(),
            query: parsed.query().map(|query| query.as_str().into()).unwrap_or_default(),
            ..Self::default()
        };
        if let Some(authority) = parsed.authority() {
            url.host = authority.as_str().rsplit('@').next()?.into();
            url.hostname = authority.host().trim_matches(['[', ']']).into();
            url.port = authority.port().map(|port| port.as_str().into()).unwrap_or_default();
        }
        (!url.host.contains('%')).then_some(url)
    }

    fn parameters(&self) -> Value {
        let mut parameters: HashMap<String, Vec<String>> = HashMap::new();
        for (name, value) in form_urlencoded::parse(self.query.as_bytes()) {
            parameters.entry(name.into()).or_default().push(value.into());
        }
        parameters.into()
    }
}
