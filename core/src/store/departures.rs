//! The rows that have lately left a table, so that the ledger can learn that a reserved object came and went.

use std::collections::{HashMap, HashSet, VecDeque};

use jiff::{SignedDuration, Timestamp};

use super::Row;
use crate::k8s::resource::Key;

const REMEMBERED_FOR: SignedDuration = SignedDuration::from_mins(2);

#[derive(Debug, Default)]
pub(crate) struct Departures {
    uids: HashSet<Box<str>>,
    last_versions: HashMap<Key, u64>,
    in_order: VecDeque<Departure>,
}

#[derive(Debug)]
struct Departure {
    at: Timestamp,
    key: Key,
    uid: Box<str>,
    version: u64,
}

impl Departures {
    pub fn add(&mut self, key: &Key, row: Row, now: Timestamp) {
        self.uids.insert(row.uid.clone());
        self.last_versions.insert(key.clone(), row.version);
        self.in_order.push_back(Departure {
            at: now,
            key: key.clone(),
            uid: row.uid,
            version: row.version,
        });
    }

    pub fn has_uid(&self, uid: &str) -> bool {
        self.uids.contains(uid)
    }

    /// The version that the row had when it left.
    pub fn last_version(&self, key: &Key) -> Option<u64> {
        self.last_versions.get(key).copied()
    }

    pub fn forget_old(&mut self, now: Timestamp) {
        let is_old = |departure: &mut Departure| now.duration_since(departure.at) > REMEMBERED_FOR;
        while let Some(departure) = self.in_order.pop_front_if(is_old) {
            self.uids.remove(&departure.uid);
            if self.last_version(&departure.key) == Some(departure.version) {
                self.last_versions.remove(&departure.key);
            }
        }
    }
}
