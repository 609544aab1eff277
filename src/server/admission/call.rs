//! What is known of a review before its body is read: its route, its caller and its deadline.

use std::sync::Arc;

use admitd_webhooks::engine::{Caller, Engine, Route};
use http::request::Parts;
use http::{HeaderValue, Method};
use tokio::time::Instant;

use crate::server::deadline::{TIMEOUT_MARGIN, time_to_answer};
use crate::server::rejection::Rejection;
use crate::server::shared::Shared;
use crate::server::tokens::Tokens;

#[derive(Clone)]
pub(super) struct Call {
    /// The path of its route, without a token.
    pub path: Arc<str>,
    /// The name of its route.
    pub webhook: Arc<str>,
    pub caller: Caller,
    /// Whether the API server would show the user a current token if it gave up on this call.
    pub failure_shows_token: bool,
    pub traceparent: Option<HeaderValue>,
    pub started: Instant,
    pub deadline: Instant,
}

impl Call {
    /// Unless it `needs_token`, every call counts as authenticated.
    pub fn new(mut head: Parts, shared: &Shared, needs_token: bool) -> Result<Self, Rejection> {
        let started = Instant::now();
        let engine = shared.live.read().engine.clone();
        let (route, path, token) = route_at(&engine, head.uri.path()).ok_or(Rejection::Path)?;
        if head.method != Method::POST {
            return Err(Rejection::Method);
        }
        let has_token = token.is_some_and(|token| shared.tokens.is_current(route.phase, path, token));
        let caller = if has_token || !needs_token {
            Caller::Authenticated
        } else {
            Caller::Unauthenticated
        };
        Ok(Self {
            path: path.into(),
            webhook: route.name.clone(),
            caller,
            failure_shows_token: has_token && engine.fails_closed(route),
            traceparent: head.headers.remove("traceparent"),
            started,
            deadline: started + time_to_answer(head.uri.query()),
        })
    }

    /// Keep the result for as long as the call lasts.
    pub fn change_tokens_if_late<'a>(&self, tokens: &'a Tokens) -> Option<LateCall<'a>> {
        let timeout = self.deadline + TIMEOUT_MARGIN / 2;
        self.failure_shows_token.then(|| LateCall { tokens, timeout })
    }
}

/// The route at a URL path, that route's own path, and the token that follows it. Only an entry can have a token.
fn route_at<'e, 'p>(engine: &'e Engine, path: &'p str) -> Option<(&'e Route, &'p str, Option<&'p str>)> {
    if let Some(route) = engine.route(path) {
        return Some((route, path, None));
    }
    let (path, token) = path.rsplit_once('/')?;
    let entry = engine.route(path).filter(|route| route.name.contains('/'))?;
    Some((entry, path, Some(token)))
}

/// Has the tokens changed if a call ends so late that the API server may have given up on it.
pub(super) struct LateCall<'a> {
    tokens: &'a Tokens,
    timeout: Instant,
}

impl Drop for LateCall<'_> {
    fn drop(&mut self) {
        if Instant::now() > self.timeout {
            self.tokens.request_change();
        }
    }
}
