//! The pages of `admitd ui`. They run with the user's own kubeconfig, and only read.
//!
//! They show the status that the server writes, which `admitd quota` works out in the same way. Each page is whole
//! HTML, and a small script fetches it again to follow the cluster.

mod cost;
mod followed;
mod layout;
mod overview;
mod quotas;
mod tables;
mod team;

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use anyhow::{Result, anyhow};
use axum::Router;
use axum::extract::{Query, Request, State};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use data_encoding::BASE64URL_NOPAD;
use http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, HOST, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use http::uri::Authority;
use http::{HeaderName, StatusCode};
use ring::digest::{SHA256, digest};
use ring::rand::{SystemRandom, generate};

use self::cost::Histories;
pub use self::followed::Followed;
use self::layout::Choice;
use crate::report::html::STYLE;

const HEADERS: [(HeaderName, &str); 4] = [
    (
        CONTENT_SECURITY_POLICY,
        "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (REFERRER_POLICY, "no-referrer"),
    (CACHE_CONTROL, "no-store"),
    (X_CONTENT_TYPE_OPTIONS, "nosniff"),
];

pub struct Site {
    clusters: Vec<Followed>,
    /// The one namespace that is read, for a tenant.
    namespace: Option<String>,
    histories: Histories,
    address: SocketAddr,
    /// The first segment of every path, so that no other user of this machine can read the pages.
    token: String,
}

type Shared = State<Arc<Site>>;

impl Site {
    pub fn new(clusters: Vec<Followed>, namespace: Option<String>, address: SocketAddr) -> Result<Self> {
        let random =
            generate::<[u8; 24]>(&SystemRandom::new()).map_err(|_| anyhow!("the system gives no random numbers"))?;
        Ok(Self {
            clusters,
            namespace,
            histories: Histories::default(),
            address,
            token: BASE64URL_NOPAD.encode(&random.expose()),
        })
    }

    pub fn url(&self) -> String {
        format!("http://{}/{}/", self.address, self.token)
    }

    pub fn router(self) -> Router {
        let site = Arc::new(self);
        let file =
            |content_type: &'static str, text: &'static str| get(async move || ([(CONTENT_TYPE, content_type)], text));
        Router::new()
            .route(
                "/{token}/",
                get(async |State(site): Shared, Query(choice): Query<Choice>| Html(overview::page(&site, &choice))),
            )
            .route(
                "/{token}/team",
                get(async |State(site): Shared, Query(choice): Query<Choice>| Html(team::page(&site, &choice).await)),
            )
            .route(
                "/{token}/cost",
                get(async |State(site): Shared, Query(choice): Query<Choice>| Html(cost::page(&site, &choice).await)),
            )
            .route(
                "/{token}/cost.csv",
                get(async |State(site): Shared, Query(choice): Query<Choice>| cost::csv(&site, &choice).await),
            )
            .route("/{token}/style.css", file("text/css", STYLE))
            .route(
                "/{token}/follow.js",
                file("text/javascript", include_str!("ui/follow.js")),
            )
            .layer(middleware::from_fn_with_state(site.clone(), guard))
            .with_state(site)
    }

    /// Whether `host` names this machine. A stranger's page could otherwise point a name of its own at our port.
    fn is_own_host(&self, host: &str) -> bool {
        let Ok(host) = host.parse::<Authority>() else {
            return false;
        };
        let is_own_ip = |ip: IpAddr| ip == self.address.ip() || self.address.ip().is_unspecified();
        host.port_u16().unwrap_or(80) == self.address.port()
            && (host.host() == "localhost" || host.host().trim_matches(['[', ']']).parse().is_ok_and(is_own_ip))
    }
}

async fn guard(State(site): Shared, request: Request, next: Next) -> Response {
    // Comparing hashes tells nothing of the token by its timing.
    let hash = |token: &str| digest(&SHA256, token.as_bytes());
    let has_token =
        hash(request.uri().path().split('/').nth(1).unwrap_or_default()).as_ref() == hash(&site.token).as_ref();
    let host = request.headers().get(HOST).and_then(|host| host.to_str().ok());
    if !has_token || !host.is_some_and(|host| site.is_own_host(host)) {
        return (
            StatusCode::FORBIDDEN,
            HEADERS,
            "Open the URL that `admitd ui` has printed.\n",
        )
            .into_response();
    }
    (HEADERS, next.run(request).await).into_response()
}
