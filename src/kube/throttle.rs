//! Honouring the API server's `Retry-After`.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::error::{ApiError, ApiResult};

/// A longer wait would outlast the trust in a table that is not watched.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// The URL paths that the API server has asked us to leave alone for a while.
///
/// It goes by path because the cause often does: a CRD whose conversion webhook is down answers every list with a
/// 429, and that must not stop the Lease or the ledger.
#[derive(Default)]
pub(super) struct Throttle {
    refusals: Mutex<HashMap<String, Refusal>>,
}

struct Refusal {
    error: ApiError,
    until: Instant,
}

impl Throttle {
    /// Fails as the last call to `path` did, if the wait that the API server asked for then is not over.
    pub fn check(&self, path: &str) -> ApiResult<()> {
        match self.refusals.lock().get(path) {
            Some(refusal) if refusal.until > Instant::now() => Err(refusal.error.clone()),
            _ => Ok(()),
        }
    }

    pub fn note_refusal(&self, path: &str, error: &ApiError, wait: Duration) {
        let now = Instant::now();
        let refusal = Refusal {
            error: error.clone(),
            until: now + wait.min(LONGEST_WAIT),
        };
        let mut refusals = self.refusals.lock();
        refusals.retain(|_, refusal| refusal.until > now);
        refusals.insert(path.into(), refusal);
    }

    /// When `path` may be called again, if the API server has asked for a wait.
    pub fn end_of_wait(&self, path: &str) -> Option<Instant> {
        let refusals = self.refusals.lock();
        refusals.get(path).map(|refusal| refusal.until)
    }
}
