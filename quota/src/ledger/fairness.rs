//! Fair shares of the ledger's bytes, so that no namespace can fill it or make it slow.
//!
//! A namespace may take a fraction of what is *free*. Shares thus shrink as more namespaces press, and some room always
//! stays for a namespace that has no entry.

use std::collections::HashMap;

use super::format::Entry;

/// The bytes of entries that the store can take. A ConfigMap has 1 MiB.
pub const CAPACITY: usize = 900 << 10;

/// The most entries that one namespace can have.
pub const NAMESPACE_ENTRIES: usize = 200;

#[derive(Clone, Copy, Default)]
struct Held {
    entries: usize,
    bytes: usize,
}

pub(super) struct FairShares {
    capacity: usize,
    total: usize,
    by_namespace: HashMap<String, Held>,
}

impl FairShares {
    pub fn of(entries: &[Entry], capacity: usize) -> Self {
        let mut shares = Self {
            capacity,
            total: 0,
            by_namespace: HashMap::new(),
        };
        for entry in entries {
            shares.add(entry);
        }
        shares
    }

    pub fn add(&mut self, entry: &Entry) {
        let held = self
            .by_namespace
            .entry(entry.write.object.namespace.clone())
            .or_default();
        held.entries += 1;
        held.bytes += entry.size();
        self.total += entry.size();
    }

    /// Every swap sends the whole ledger, so bursts together get only a quarter of the capacity.
    fn burst_share(&self) -> usize {
        (self.capacity / 4).saturating_sub(self.total) / 4
    }

    /// The bytes that `namespace` could still add in a burst.
    pub fn left_for_burst(&self, namespace: &str) -> usize {
        let held = self.by_namespace.get(namespace);
        self.burst_share().saturating_sub(held.map_or(0, |held| held.bytes))
    }

    pub fn has_room_for(&self, entry: &Entry) -> bool {
        let held = self
            .by_namespace
            .get(&entry.write.object.namespace)
            .copied()
            .unwrap_or_default();
        let Some(free) = self.capacity.checked_sub(self.total + entry.size()) else {
            return false;
        };
        let small_share = free / 256;
        held.entries < NAMESPACE_ENTRIES && held.bytes <= self.burst_share().max(small_share)
    }
}
