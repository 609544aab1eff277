//! What a unit has fetched: for one pass, or from an outside service for longer.

use std::any::Any;
use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::FutureExt;
use futures::future::BoxFuture;
use jiff::Timestamp;

const FIRST_RETRY: Duration = Duration::from_secs(5);

pub(super) fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// What came of asking an outside service.
pub struct Polled<T> {
    pub result: Result<T, String>,
    /// In whole seconds, as a status stores it.
    pub at: Timestamp,
}

pub struct Entry {
    value: Box<dyn Any + Send + Sync>,
    poll: Option<Validity>,
}

struct Validity {
    inputs: u64,
    /// `None` once it has run out.
    until: Option<Instant>,
    /// How many polls in a row have failed.
    failures: u32,
}

pub type Step = BoxFuture<'static, Result<Entry>>;

pub(super) fn fetching<T: Any + Send + Sync>(step: impl Future<Output = Result<T>> + Send + 'static) -> Step {
    step.map(|result| {
        Ok(Entry {
            value: Box::new(result?),
            poll: None,
        })
    })
    .boxed()
}

pub(super) fn polling<T: Any + Send + Sync>(
    step: impl Future<Output = Result<T>> + Send + 'static,
    inputs: u64,
    period: Duration,
    failures: u32,
) -> Step {
    let entry = move |result: Result<T>| {
        let (failures, lasts) = match result {
            Ok(_) => (0, period),
            Err(_) => (
                failures + 1,
                FIRST_RETRY.saturating_mul(2u32.saturating_pow(failures)).min(period),
            ),
        };
        let at = Timestamp::from_second(Timestamp::now().as_second())?;
        let value = Box::new(Polled {
            result: result.map_err(|error| format!("{error:#}")),
            at,
        });
        Ok(Entry {
            value,
            poll: Some(Validity {
                inputs,
                until: Some(Instant::now() + lasts),
                failures,
            }),
        })
    };
    step.map(entry).boxed()
}

#[derive(Default)]
pub(super) struct Memo(HashMap<String, Entry>);

impl Memo {
    pub fn insert(&mut self, name: String, entry: Entry) {
        self.0.insert(name, entry);
    }

    pub fn fetched<T: Any>(&self, name: &str) -> Option<&T> {
        self.0.get(name)?.value.downcast_ref()
    }

    /// The result if it still holds; else how many polls with these inputs have failed in a row.
    pub fn polled<T: Any>(&self, name: &str, inputs: u64) -> Result<&Polled<T>, u32> {
        let last = self
            .0
            .get(name)
            .and_then(|entry| entry.poll.as_ref())
            .filter(|last| last.inputs == inputs)
            .ok_or(0u32)?;
        last.until.and_then(|_| self.fetched(name)).ok_or(last.failures)
    }

    /// Polls run out only between passes, so that one pass sees one result.
    pub fn begin_pass(&mut self) {
        for last in self.0.values_mut().filter_map(|entry| entry.poll.as_mut()) {
            last.until.take_if(|until| *until <= Instant::now());
        }
    }

    /// Drops what was fetched for the pass, Secrets among it. Returns when the next poll is due.
    pub fn end_pass(&mut self) -> Option<Duration> {
        self.0.retain(|_, entry| entry.poll.is_some());
        let next = self.0.values().filter_map(|entry| entry.poll.as_ref()?.until).min();
        next.map(|until| until.saturating_duration_since(Instant::now()))
    }
}
