//! Choosing what to write next, so that no object is written too often and none waits for ever.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::Duration;

use tokio::time::Instant;

pub(super) struct Pacer<K> {
    /// When each that is still remembered was last written.
    written: HashMap<K, Instant>,
}

impl<K> Default for Pacer<K> {
    fn default() -> Self {
        Self {
            written: HashMap::new(),
        }
    }
}

impl<K: Clone + Eq + Hash> Pacer<K> {
    /// Longer than any period.
    const REMEMBERED: Duration = Duration::from_secs(2 * 3600);

    /// Up to `most` of the `candidates` that have rested for `period`, each of which says whether it is urgent.
    /// The urgent ones get half of the places, and the rest go to those that have waited longest.
    pub fn next(&mut self, candidates: impl Iterator<Item = (K, bool)>, period: Duration, most: usize) -> Vec<K> {
        self.written.retain(|_, time| time.elapsed() < Self::REMEMBERED);
        let has_rested = |(key, _): &(K, bool)| self.written.get(key).is_none_or(|time| time.elapsed() >= period);
        let mut due: Vec<_> = candidates.filter(has_rested).collect();
        due.sort_by_cached_key(|(key, _)| self.written.get(key).copied());
        let mut chosen: Vec<_> = due
            .extract_if(.., |(_, is_urgent)| *is_urgent)
            .take(most.div_ceil(2))
            .collect();
        due.truncate(most - chosen.len());
        chosen.extend(due);
        chosen.into_iter().map(|(key, _)| key).collect()
    }

    pub fn note_write(&mut self, key: K) {
        self.written.insert(key, Instant::now());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn urgent_ones_come_first_but_starve_no_other() {
        let mut pacer = Pacer::default();
        let minute = Duration::from_secs(60);
        let mut round = async |period| {
            let chosen = pacer.next((0..6).map(|key| (key, key >= 4)), period, 2);
            for key in &chosen {
                pacer.note_write(*key);
            }
            tokio::time::advance(Duration::from_secs(1)).await;
            chosen
        };
        assert_eq!(round(minute).await, [4, 0]);
        assert_eq!(round(minute).await, [5, 1]);
        assert_eq!(round(Duration::ZERO).await, [4, 2]);
        assert_eq!(round(minute).await, [3]);
        assert_eq!(round(minute).await, [0; 0]);
        tokio::time::advance(minute).await;
        assert_eq!(round(minute).await, [5, 0]);
    }
}
