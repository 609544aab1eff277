//! The queue by which the leader paces its writes of status and usage records.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::hash::Hash;
use std::time::Duration;

use tokio::time::Instant;

/// Longer than any rest between two writes.
const REMEMBERED: Duration = Duration::from_secs(2 * 3600);

/// The objects that wait for a write, in lanes of type `L`.
///
/// The caller takes a few from each lane in each period, so a long lane holds up no other. A lane has each key once,
/// in the order in which they came, so an object that keeps changing holds up no other either.
pub(super) struct PacedQueue<K, L = ()> {
    lanes: BTreeMap<L, Lane<K>>,
    written: HashMap<K, Instant>,
}

struct Lane<K> {
    order: VecDeque<K>,
    keys: HashSet<K>,
}

impl<K, L> Default for PacedQueue<K, L> {
    fn default() -> Self {
        Self {
            lanes: BTreeMap::new(),
            written: HashMap::new(),
        }
    }
}

impl<K: Clone + Eq + Hash, L: Ord> PacedQueue<K, L> {
    /// Adds `key` at the end of `lane`, unless it waits there already.
    pub fn push(&mut self, lane: L, key: K) {
        let lane = self.lanes.entry(lane).or_insert_with(|| Lane {
            order: VecDeque::new(),
            keys: HashSet::new(),
        });
        if lane.keys.insert(key.clone()) {
            lane.order.push_back(key);
        }
    }

    /// Takes the key that has waited longest in `lane`.
    pub fn pop(&mut self, lane: L) -> Option<K> {
        self.pop_rested(lane, Duration::ZERO)
    }

    /// Like [`Self::pop`], among the keys whose [last write](Self::note_write) is at least `rest` ago.
    pub fn pop_rested(&mut self, lane: L, rest: Duration) -> Option<K> {
        let lane = self.lanes.get_mut(&lane)?;
        let has_rested = |key: &K| self.written.get(key).is_none_or(|time| time.elapsed() >= rest);
        let key = lane.order.remove(lane.order.iter().position(has_rested)?)?;
        lane.keys.remove(&key);
        Some(key)
    }

    pub fn is_empty(&self, lane: L) -> bool {
        self.lanes.get(&lane).is_none_or(|lane| lane.order.is_empty())
    }

    /// Starts the rest of `key`, in all lanes.
    pub fn note_write(&mut self, key: K) {
        if self.written.len() == self.written.capacity() {
            self.written.retain(|_, time| time.elapsed() < REMEMBERED);
        }
        self.written.insert(key, Instant::now());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_that_keeps_changing_holds_up_no_other_and_a_long_lane_no_short_one() {
        let mut queue = PacedQueue::default();
        for (lane, key) in [(0, "busy"), (0, "quiet"), (0, "busy"), (1, "urgent")] {
            queue.push(lane, key);
        }
        assert_eq!([queue.pop(1), queue.pop(1)], [Some("urgent"), None]);
        assert_eq!(queue.pop(0), Some("busy"));
        queue.push(0, "busy");
        assert_eq!([(); 3].map(|()| queue.pop(0)), [Some("quiet"), Some("busy"), None]);
        assert!(queue.is_empty(0));
    }

    #[tokio::test(start_paused = true)]
    async fn a_key_rests_after_a_write_and_keeps_its_place() {
        let minute = Duration::from_secs(60);
        let mut queue = PacedQueue::default();
        queue.note_write("written");
        for key in ["written", "second", "third"] {
            queue.push((), key);
        }
        assert_eq!(queue.pop_rested((), minute), Some("second"));
        tokio::time::advance(minute).await;
        assert_eq!(queue.pop_rested((), minute), Some("written"));
    }
}
