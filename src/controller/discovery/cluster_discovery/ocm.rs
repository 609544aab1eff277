//! The OpenShift Cluster Manager's API. No error here quotes a credential or a body.

use std::collections::HashSet;

use admitd_webhooks::k8s::object::decode_tree;
use admitd_webhooks::policy::builtin::discovery::discovery_config::Filters;
use futures::StreamExt;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::Value;

use super::subscription::{Cluster, Subscription};
use crate::controller::discovery::clusters::Credential;
use crate::outside::{Answer, HttpClient, form, path_segment};

const PAGE_SIZE: usize = 1000;
/// A service that never sends a short page must not keep us asking.
const MAX_PAGES: usize = 200;
const CONCURRENT_LOOKUPS: usize = 8;

pub enum Failure {
    /// The credential is no good.
    Refused,
    /// Anything else, which says nothing about the clusters.
    Unavailable(String),
}

fn unavailable(what: &str, cause: impl std::fmt::Display) -> Failure {
    Failure::Unavailable(format!("cannot {what}: {cause}"))
}

pub struct Ocm {
    outside: HttpClient,
    api: String,
    auth: String,
    credential: Credential,
}

impl Ocm {
    pub fn new(outside: HttpClient, api: Option<&str>, auth: Option<&str>, credential: Credential) -> Self {
        let base = |given: Option<&str>, default: &str| given.unwrap_or(default).trim_end_matches('/').into();
        Self {
            outside,
            api: base(api, "https://api.openshift.com"),
            auth: base(auth.or(api), "https://sso.redhat.com"),
            credential,
        }
    }

    /// All clusters that pass `filters`; never only some of them.
    pub async fn clusters(&self, filters: &Filters, now: Timestamp) -> Result<Vec<Cluster>, Failure> {
        let window = SignedDuration::from_hours(filters.last_active.min(100_000) * 24);
        let cutoff =
            (filters.last_active > 0).then(|| now.saturating_sub(window).unwrap_or(now).max(Timestamp::UNIX_EPOCH));
        let mut token = self.token().await?;
        let (mut kept, mut seen) = (Vec::new(), HashSet::new());
        for number in 1..=MAX_PAGES {
            let page = match self.page(number, cutoff, &token).await {
                // The token may just have run out.
                Err(Failure::Refused) => {
                    token = self.token().await?;
                    self.page(number, cutoff, &token).await?
                }
                page => page?,
            };
            let is_last = page.len() < PAGE_SIZE;
            kept.extend(
                page.into_iter()
                    .filter(|item| item.is_wanted(filters, cutoff) && seen.insert(item.id().to_owned())),
            );
            if is_last {
                let lookups: Vec<_> = kept.iter().map(|item| self.complete(item, &token)).collect();
                return Ok(futures::stream::iter(lookups)
                    .buffered(CONCURRENT_LOOKUPS)
                    .collect()
                    .await);
            }
        }
        Err(unavailable(
            "list the subscriptions",
            format_args!("there are over {MAX_PAGES} pages"),
        ))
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
        let answer = self
            .outside
            .post_form(&url, &[], &grant)
            .await
            .map_err(|error| unavailable("log in", error))?;
        match (
            answer.status,
            answer.json["error"].as_str(),
            answer.json["access_token"].as_str(),
        ) {
            (400 | 401, Some("invalid_grant" | "invalid_client" | "unauthorized_client"), _) => Err(Failure::Refused),
            (200, _, Some(token)) if !token.is_empty() => Ok(token.into()),
            (status, ..) => Err(unavailable(
                "log in",
                format_args!("the answer has status {status} and no token"),
            )),
        }
    }

    async fn get(&self, path: &str, token: &str) -> anyhow::Result<Answer> {
        let headers = [
            ("authorization", &*format!("Bearer {token}")),
            ("accept", "application/json"),
        ];
        self.outside.get(&format!("{}/api/{path}", self.api), &headers).await
    }

    async fn page(&self, number: usize, cutoff: Option<Timestamp>, token: &str) -> Result<Vec<Subscription>, Failure> {
        #[derive(Deserialize)]
        struct Page {
            #[serde(default)]
            items: Vec<Subscription>,
        }

        let (page, size) = (number.to_string(), PAGE_SIZE.to_string());
        let recent = cutoff.map(|cutoff| format!("updated_at >= '{}'", cutoff.strftime("%Y-%m-%dT%H:%M:%S")));
        let searches = [
            "status NOT IN ('Deprovisioned', 'Archived', 'Reserved')",
            "external_cluster_id is not null",
        ];
        let searches = searches
            .into_iter()
            .chain(recent.as_deref())
            .map(|search| ("search", search));
        let query: Vec<_> = [("page", &*page), ("size", &size), ("orderBy", "created_at desc")]
            .into_iter()
            .chain(searches)
            .collect();
        let failed =
            |cause: &dyn std::fmt::Display| unavailable(&format!("read page {number} of the subscriptions"), cause);
        match self
            .get(&format!("accounts_mgmt/v1/subscriptions?{}", form(&query)), token)
            .await
            .map_err(|error| failed(&error))?
        {
            Answer { status: 401 | 403, .. } => Err(Failure::Refused),
            // An error under a good status must not pass for an empty list.
            Answer {
                status: 200,
                json: json @ Value::Object(_),
            } if json["kind"] != "Error" => Ok(decode_tree::<Page>("", json).map_err(|error| failed(&error))?.items),
            Answer { status, .. } => Err(failed(&format_args!("the answer has status {status} and no list"))),
        }
    }

    /// A ROSA cluster's API address cannot be told from its console's, so it is looked up.
    async fn complete(&self, subscription: &Subscription, token: &str) -> Cluster {
        let Some(id) = subscription.rosa_id() else {
            return subscription.cluster(None);
        };
        let answer = self
            .get(&format!("clusters_mgmt/v1/clusters/{}", path_segment(id)), token)
            .await;
        let found = answer
            .as_ref()
            .ok()
            .filter(|answer| answer.status == 200)
            .and_then(|answer| answer.json["api"]["url"].as_str());
        subscription.cluster(found.filter(|url| !url.is_empty()))
    }
}
