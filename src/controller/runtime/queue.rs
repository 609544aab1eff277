//! The work queue: each unit at most once, in the order in which they are due.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use tokio::time::Instant;

use super::unit::Unit;

/// `first`, doubled for each earlier failure, up to `limit`.
pub(super) fn backoff(first: Duration, earlier_failures: u32, limit: Duration) -> Duration {
    first.saturating_mul(2u32.saturating_pow(earlier_failures)).min(limit)
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    due: Instant,
    unit: Unit,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Next {
    /// It has left the queue.
    Due(Unit),
    NotBefore(Instant),
    Empty,
}

#[derive(Default)]
pub(super) struct Queue {
    ordered: BTreeSet<Entry>,
    due: HashMap<Unit, Instant>,
}

impl Queue {
    /// Makes `unit` due after `delay`, unless it is due earlier.
    pub fn add_after(&mut self, unit: Unit, delay: Duration) {
        let due = Instant::now() + delay;
        if let Some(&queued) = self.due.get(&unit) {
            if queued <= due {
                return;
            }
            self.ordered.remove(&Entry {
                due: queued,
                unit: unit.clone(),
            });
        }
        self.due.insert(unit.clone(), due);
        self.ordered.insert(Entry { due, unit });
    }

    pub fn contains(&self, unit: &Unit) -> bool {
        self.due.contains_key(unit)
    }

    /// Takes the first unit that is not `active`, if it is due.
    pub fn pop(&mut self, active: &HashSet<Unit>) -> Next {
        let first = self.ordered.iter().find(|entry| !active.contains(&entry.unit));
        let Some(entry) = first.cloned() else {
            return Next::Empty;
        };
        if entry.due > Instant::now() {
            return Next::NotBefore(entry.due);
        }
        self.ordered.remove(&entry);
        self.due.remove(&entry.unit);
        Next::Due(entry.unit)
    }
}
