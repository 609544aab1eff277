//! The objects that are left alone for a while, since a write to them was refused.

use std::collections::HashMap;
use std::time::Duration;

use admitd_core::k8s::resource::Key;
use tokio::time::Instant;

/// How long an object is left alone after the first refusal. That doubles with each further one.
pub const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

/// When the last write to each object was refused, and how long it is left alone.
#[derive(Default)]
pub struct Backoffs(HashMap<Key, (Instant, Duration)>);

impl Backoffs {
    pub fn note(&mut self, key: Key) {
        let backoff = self
            .0
            .get(&key)
            .map_or(FIRST_BACKOFF, |(_, last)| LONGEST_BACKOFF.min(2 * *last));
        self.0.insert(key, (Instant::now(), backoff));
    }

    pub fn is_left_alone(&self, key: &Key) -> bool {
        self.0.get(key).is_some_and(|(time, backoff)| time.elapsed() < *backoff)
    }

    pub fn forget_old(&mut self) {
        self.0.retain(|_, (time, _)| time.elapsed() < 2 * LONGEST_BACKOFF);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
