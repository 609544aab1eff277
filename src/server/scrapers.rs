//! Whether the owner of a bearer token may read the metrics that name quotas.

use std::collections::HashMap;
use std::time::Duration;

use http::{HeaderMap, header};
use parking_lot::Mutex;
use ring::digest::{SHA256, digest};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

use crate::kube::access::Action;
use crate::kube::{ApiResult, Cluster};

/// How long a decision is remembered, and so how long a right outlasts its revocation.
const REMEMBER_ALLOWED: Duration = Duration::from_secs(60);
const REMEMBER_REFUSED: Duration = Duration::from_secs(5);
/// Anyone can send tokens, and each new one costs the API server a call. These keep that under 100 a second,
/// which also bounds the refusals that are remembered.
const CONCURRENT_REVIEWS: usize = 2;
const PAUSE_BEFORE_REVIEW: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Decision {
    Allowed,
    InvalidToken,
    Forbidden,
}

pub(super) struct Scrapers {
    cluster: Cluster,
    reviews: Semaphore,
    /// By the hash of the token: the decision, and until when it holds.
    decisions: Mutex<HashMap<Vec<u8>, (Decision, Instant)>>,
}

pub(super) fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let authorization = headers.get(header::AUTHORIZATION)?.to_str().ok()?;
    authorization.strip_prefix("Bearer ")
}

impl Scrapers {
    pub fn new(cluster: Cluster) -> Self {
        Self {
            cluster,
            reviews: Semaphore::new(CONCURRENT_REVIEWS),
            decisions: Mutex::default(),
        }
    }

    /// Whether the owner of `token` may `get` the path `/metrics`, as for the API server's own metrics.
    pub async fn decide(&self, token: &str) -> ApiResult<Decision> {
        let hash = digest(&SHA256, token.as_bytes()).as_ref().to_vec();
        let remembered = self.decisions.lock().get(&hash).copied();
        if let Some((decision, _)) = remembered.filter(|(_, until)| *until > Instant::now()) {
            return Ok(decision);
        }
        let decision = self.review(token).await?;
        let now = Instant::now();
        let lifetime = match decision {
            Decision::Allowed => REMEMBER_ALLOWED,
            Decision::InvalidToken | Decision::Forbidden => REMEMBER_REFUSED,
        };
        let mut decisions = self.decisions.lock();
        decisions.retain(|_, (_, until)| *until > now);
        decisions.insert(hash, (decision, now + lifetime));
        Ok(decision)
    }

    async fn review(&self, token: &str) -> ApiResult<Decision> {
        let _permit = self.reviews.acquire().await;
        sleep(PAUSE_BEFORE_REVIEW).await;
        let Some(user) = self.cluster.authenticate(token).await? else {
            return Ok(Decision::InvalidToken);
        };
        match self.cluster.allows(user, Action::GetPath("/metrics")).await? {
            true => Ok(Decision::Allowed),
            false => Ok(Decision::Forbidden),
        }
    }
}
