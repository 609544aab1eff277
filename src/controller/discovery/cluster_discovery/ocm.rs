//! The OpenShift Cluster Manager's API. No error here quotes a credential or a body.

use std::collections::HashSet;

use admitd_core::k8s::json::get_str;
use admitd_core::k8s::object::decode_tree;
use admitd_webhooks::policy::builtin::discovery::discovery_config::Filters;
use futures::StreamExt;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use super::subscription::{Cluster, Subscription};
use crate::controller::discovery::clusters::Credential;
use crate::outside::{Answer, HttpClient, form, path_segment};

const PAGE_SIZE: usize = 1000;
/// A service that never sends a short page must not keep us asking.
const MAX_PAGES: usize = 200;
const CONCURRENT_LOOKUPS: usize = 8;

pub enum Failure {
    /// The login says that the credential is no good.
    Refused,
    /// The login worked, but its token may not list the subscriptions. That can be a passing fault.
    Forbidden,
    /// Anything else, which says nothing about the clusters.
    Unavailable(String),
}

fn unavailable(what: &str, cause: impl std::fmt::Display) -> Failure {
    Failure::Unavailable(format!("cannot {what}: {cause}"))
}

#[derive(Deserialize)]
struct Page {
    #[serde(default)]
    items: Vec<Subscription>,
}

pub struct Ocm {
    http: HttpClient,
    api: String,
    auth: String,
    credential: Credential,
}

impl Ocm {
    pub fn new(http: HttpClient, api_url: Option<&str>, auth_url: Option<&str>, credential: Credential) -> Self {
        let api = api_url.unwrap_or("https://api.openshift.com");
        let auth = auth_url.or(api_url).unwrap_or("https://sso.redhat.com");
        Self {
            http,
            api: api.trim_end_matches('/').into(),
            auth: auth.trim_end_matches('/').into(),
            credential,
        }
    }

    /// All clusters that pass `filters`; never only some of them.
    pub async fn clusters(&self, filters: &Filters, now: Timestamp) -> Result<Vec<Cluster>, Failure> {
        let cutoff = activity_cutoff(filters, now);
        let mut token = self.token().await?;
        let mut wanted = Vec::new();
        let mut seen = HashSet::new();
        for number in 1..=MAX_PAGES {
            let page = match self.page(number, cutoff, &token).await {
                // The token may just have run out.
                Err(Failure::Forbidden) => {
                    token = self.token().await?;
                    self.page(number, cutoff, &token).await?
                }
                page => page?,
            };
            let is_last = page.len() < PAGE_SIZE;
            for subscription in page {
                if subscription.is_wanted(filters, cutoff) && seen.insert(subscription.id().to_owned()) {
                    wanted.push(subscription);
                }
            }
            if is_last {
                return Ok(self.clusters_of(&wanted, &token).await);
            }
        }
        let cause = format!("there are over {MAX_PAGES} pages");
        Err(unavailable("list the subscriptions", cause))
    }

    async fn token(&self) -> Result<String, Failure> {
        let grant = match &self.credential {
            Credential::OfflineToken(token) => [
                ("grant_type", "refresh_token"),
                ("client_id", "cloud-services"),
                ("refresh_token", token),
            ],
            Credential::ServiceAccount { id, secret } => [
                ("grant_type", "client_credentials"),
                ("client_id", id),
                ("client_secret", secret),
            ],
        };
        let url = format!(
            "{}/auth/realms/redhat-external/protocol/openid-connect/token",
            self.auth
        );
        let answer = self.http.post_form(&url, &[], &grant).await;
        let Answer { status, json } = answer.map_err(|error| unavailable("log in", error))?;
        let error = json["error"].as_str().unwrap_or_default();
        if matches!(status, 400 | 401) && matches!(error, "invalid_grant" | "invalid_client" | "unauthorized_client") {
            return Err(Failure::Refused);
        }
        let token = json["access_token"].as_str().unwrap_or_default();
        if status != 200 || token.is_empty() {
            let cause = format!("the answer has status {status} and no token");
            return Err(unavailable("log in", cause));
        }
        Ok(token.into())
    }

    async fn get(&self, path: &str, token: &str) -> anyhow::Result<Answer> {
        let bearer = format!("Bearer {token}");
        let headers = [("authorization", bearer.as_str()), ("accept", "application/json")];
        self.http.get(&format!("{}/api/{path}", self.api), &headers).await
    }

    async fn page(&self, number: usize, cutoff: Option<Timestamp>, token: &str) -> Result<Vec<Subscription>, Failure> {
        let what = format!("read page {number} of the subscriptions");
        let path = format!("accounts_mgmt/v1/subscriptions?{}", page_query(number, cutoff));
        let answer = self.get(&path, token).await;
        let Answer { status, json } = answer.map_err(|error| unavailable(&what, error))?;
        if matches!(status, 401 | 403) {
            return Err(Failure::Forbidden);
        }
        // An error under a good status must not pass for an empty list.
        if status != 200 || !json.is_object() || json["kind"] == "Error" {
            let cause = format!("the answer has status {status} and no list");
            return Err(unavailable(&what, cause));
        }
        let page: Page = decode_tree("", json).map_err(|error| unavailable(&what, error))?;
        Ok(page.items)
    }

    async fn clusters_of(&self, subscriptions: &[Subscription], token: &str) -> Vec<Cluster> {
        let mut lookups = Vec::new();
        for subscription in subscriptions {
            lookups.push(async move {
                let api_url = self.rosa_api_url(subscription, token).await;
                subscription.cluster(api_url.as_deref())
            });
        }
        futures::stream::iter(lookups)
            .buffered(CONCURRENT_LOOKUPS)
            .collect()
            .await
    }

    /// A ROSA cluster's API address cannot be told from its console's, so it is looked up.
    async fn rosa_api_url(&self, subscription: &Subscription, token: &str) -> Option<String> {
        let path = format!("clusters_mgmt/v1/clusters/{}", path_segment(subscription.rosa_id()?));
        let answer = self.get(&path, token).await.ok()?;
        if answer.status != 200 {
            return None;
        }
        get_str(&answer.json, &["api", "url"]).map(String::from)
    }
}

/// The time since which a cluster must have been active, if there is one.
fn activity_cutoff(filters: &Filters, now: Timestamp) -> Option<Timestamp> {
    if filters.last_active <= 0 {
        return None;
    }
    let days = filters.last_active.min(100_000);
    let window = SignedDuration::from_hours(days * 24);
    let cutoff = now.saturating_sub(window).unwrap_or(now);
    Some(cutoff.max(Timestamp::UNIX_EPOCH))
}

fn page_query(number: usize, cutoff: Option<Timestamp>) -> String {
    let page = number.to_string();
    let size = PAGE_SIZE.to_string();
    let recent = cutoff.map(|cutoff| format!("updated_at >= '{}'", cutoff.strftime("%Y-%m-%dT%H:%M:%S")));
    let mut query = vec![
        ("page", page.as_str()),
        ("size", &size),
        ("orderBy", "created_at desc"),
        ("search", "status NOT IN ('Deprovisioned', 'Archived', 'Reserved')"),
        ("search", "external_cluster_id is not null"),
    ];
    if let Some(recent) = &recent {
        query.push(("search", recent));
    }
    form(&query)
}
