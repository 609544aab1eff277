//! What a unit has fetched: for one pass, or from an outside service for longer.

use std::any::Any;
use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::BoxFuture;
use jiff::Timestamp;

use super::content::Content;
use super::queue::backoff;

const FIRST_RETRY: Duration = Duration::from_secs(5);

/// The same in every run of the program.
pub(super) fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// What came of asking an outside service.
pub struct Polled<T> {
    pub result: Result<T, String>,
    /// In whole seconds, as a status stores it.
    pub at: Timestamp,
    /// How many polls in a row have failed with this same cause; 0 if this one has not failed.
    pub same_failures: u32,
}

pub struct Entry {
    value: Box<dyn Any + Send + Sync>,
    /// Without one, the entry lasts for one pass.
    poll: Option<Poll>,
}

struct Poll {
    inputs_hash: u64,
    expires_at: Instant,
    is_expired: bool,
    failures: Failures,
}

/// The polls that have failed in a row.
#[derive(Clone, Copy, Default)]
pub(super) struct Failures {
    count: u32,
    last_cause_hash: u64,
    with_last_cause: u32,
}

impl Failures {
    fn followed_by(self, cause: &str) -> Self {
        let last_cause_hash = hash(cause);
        let earlier = if last_cause_hash == self.last_cause_hash {
            self.with_last_cause
        } else {
            0
        };
        Self {
            count: self.count + 1,
            last_cause_hash,
            with_last_cause: earlier + 1,
        }
    }
}

/// A call whose result goes into the cache.
pub type Fetch = BoxFuture<'static, Result<Entry>>;

impl Entry {
    pub(super) async fn fetch<T: Any + Send + Sync>(call: impl Future<Output = Result<T>>) -> Result<Self> {
        Ok(Self {
            value: Box::new(call.await?),
            poll: None,
        })
    }

    /// A failure is cached too, but for less than `period`.
    pub(super) async fn poll<T: Any + Send + Sync>(
        call: impl Future<Output = Result<T>>,
        inputs_hash: u64,
        period: Duration,
        earlier: Failures,
    ) -> Result<Self> {
        let result = call.await.map_err(|error| format!("{error:#}"));
        let mut failures = Failures::default();
        let mut lifetime = period;
        if let Err(cause) = &result {
            lifetime = backoff(FIRST_RETRY, earlier.count, period);
            failures = earlier.followed_by(cause);
        }
        let at = Timestamp::from_second(Timestamp::now().as_second())?;
        Ok(Self {
            value: Box::new(Polled {
                result,
                at,
                same_failures: failures.with_last_cause,
            }),
            poll: Some(Poll {
                inputs_hash,
                expires_at: Instant::now() + lifetime,
                is_expired: false,
                failures,
            }),
        })
    }
}

#[derive(Default)]
pub(super) struct FetchCache {
    entries: HashMap<String, Entry>,
}

impl FetchCache {
    pub fn insert(&mut self, name: String, entry: Entry) {
        self.entries.insert(name, entry);
    }

    pub fn get<T: Any>(&self, name: &str) -> Option<&T> {
        self.entries.get(name)?.value.downcast_ref()
    }

    /// The size of the Secrets and ConfigMaps that it holds.
    pub fn content_size(&self) -> usize {
        let mut size = 0;
        for entry in self.entries.values() {
            if let Some(Some(content)) = entry.value.downcast_ref::<Option<Content>>() {
                size += content.size;
            }
        }
        size
    }

    /// The result of the last poll, if it had these inputs and still holds.
    pub fn get_polled<T: Any>(&self, name: &str, inputs_hash: u64) -> Option<&Polled<T>> {
        if self.last_poll(name, inputs_hash)?.is_expired {
            return None;
        }
        self.get(name)
    }

    /// The polls with these inputs that have failed in a row.
    pub fn failures(&self, name: &str, inputs_hash: u64) -> Failures {
        self.last_poll(name, inputs_hash)
            .map(|poll| poll.failures)
            .unwrap_or_default()
    }

    fn last_poll(&self, name: &str, inputs_hash: u64) -> Option<&Poll> {
        let poll = self.entries.get(name)?.poll.as_ref();
        poll.filter(|poll| poll.inputs_hash == inputs_hash)
    }

    /// Polls expire only between passes, so that one pass sees one result.
    pub fn begin_pass(&mut self) {
        let now = Instant::now();
        for poll in self.entries.values_mut().filter_map(|entry| entry.poll.as_mut()) {
            poll.is_expired = poll.expires_at <= now;
        }
    }

    /// Drops what was fetched for the pass, Secrets among it.
    pub fn end_pass(&mut self) {
        self.entries.retain(|_, entry| entry.poll.is_some());
    }

    pub fn time_to_next_poll(&self) -> Option<Duration> {
        let polls = self.entries.values().filter_map(|entry| entry.poll.as_ref());
        let next = polls
            .filter(|poll| !poll.is_expired)
            .map(|poll| poll.expires_at)
            .min()?;
        Some(next.saturating_duration_since(Instant::now()))
    }
}
