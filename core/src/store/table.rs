//! The rows of one source, their index, and how far they are up to date.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use jiff::Timestamp;

use super::departures::Departures;
use super::source::UNREADABLE;
use super::{Row, Source, Update};
use crate::k8s::resource::Key;

type ByName<T> = BTreeMap<Box<str>, T>;

/// How a table is filled, and so what a missing row means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feed {
    /// From files or one list: what it lacks does not exist.
    Complete,
    /// By a watch, which may lag.
    Watch,
    /// Not at all: objects are fetched for each request.
    ByName,
}

/// Whether a table can be relied on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    /// Its first list has not arrived.
    Pending,
    /// It follows its feed.
    Synced,
    /// Its CRD is not installed, so it is empty.
    Absent,
    /// It cannot be listed, for this reason.
    Failed(String),
}

impl Health {
    /// Whether what the table lacks really does not exist.
    pub fn is_reliable(&self) -> bool {
        matches!(self, Self::Synced | Self::Absent)
    }
}

/// The rows of one [`Source`].
#[derive(Debug)]
pub struct Table {
    source: Source,
    feed: Feed,
    health: Health,
    reached: u64,
    newest: u64,
    /// By namespace, then by name.
    rows: ByName<ByName<Row>>,
    /// By term, then by namespace: names.
    index: ByName<ByName<BTreeSet<Box<str>>>>,
    departures: Departures,
}

impl Table {
    pub fn new(source: Source, feed: Feed) -> Self {
        Self {
            source,
            feed,
            health: if feed == Feed::Watch {
                Health::Pending
            } else {
                Health::Synced
            },
            reached: 0,
            newest: 0,
            rows: BTreeMap::new(),
            index: BTreeMap::new(),
            departures: Departures::default(),
        }
    }

    /// What it holds.
    pub fn source(&self) -> &Source {
        &self.source
    }

    /// How it is filled.
    pub fn feed(&self) -> Feed {
        self.feed
    }

    /// Whether it can be relied on.
    pub fn health(&self) -> &Health {
        &self.health
    }

    /// The version of its last event, bookmark or list.
    pub fn reached(&self) -> u64 {
        self.reached
    }

    /// Whether it shows everything that happened up to `version`.
    pub fn has_reached(&self, version: u64) -> bool {
        self.feed != Feed::Watch || (self.health != Health::Pending && self.reached >= version)
    }

    /// The newest object version that it has applied. Any other watch of the resource gets there
    /// too, which is not true of a list's or a bookmark's version.
    pub fn newest(&self) -> u64 {
        self.newest
    }

    /// How many objects it holds.
    pub fn count(&self) -> usize {
        self.rows.values().map(BTreeMap::len).sum()
    }

    /// One object.
    pub fn row(&self, namespace: &str, name: &str) -> Option<&Row> {
        self.rows.get(namespace)?.get(name)
    }

    /// Whether an object with this uid went in the last two minutes.
    pub fn saw_deleted(&self, uid: &str) -> bool {
        self.departures.has_uid(uid)
    }

    /// Whether it shows that the object is no longer at `version`.
    pub fn shows_past(&self, key: &Key, version: u64) -> bool {
        if !self.has_reached(version) {
            return false;
        }
        match self.row(&key.namespace, &key.name) {
            Some(row) => row.version != version,
            // It may be one that was passed over at that version.
            None if self.source.is_sparse() => self.departures.last_version(key).is_some_and(|last| last >= version),
            None => true,
        }
    }

    /// The objects of one namespace, by name.
    pub fn rows_in<'a>(&'a self, namespace: &str) -> impl Iterator<Item = (&'a str, &'a Row)> + use<'a> {
        self.rows
            .get(namespace)
            .into_iter()
            .flatten()
            .map(|(name, row)| (&**name, row))
    }

    /// Every object, by namespace and name.
    pub fn rows(&self) -> impl Iterator<Item = (Key, &Row)> {
        let namespaces = self.rows.iter();
        namespaces.flat_map(|(namespace, rows)| rows.iter().map(|(name, row)| (Key::new(namespace, name), row)))
    }

    /// The objects with an index term, in one namespace or in all.
    pub fn indexed(&self, term: &str, namespace: Option<&str>) -> Vec<Key> {
        let Some(by_namespace) = self.index.get(term) else {
            return Vec::new();
        };
        let found: Vec<_> = match namespace {
            Some(namespace) => by_namespace.get_key_value(namespace).into_iter().collect(),
            None => by_namespace.iter().collect(),
        };
        found
            .into_iter()
            .flat_map(|(namespace, names)| names.iter().map(|name| Key::new(namespace, name)))
            .collect()
    }

    /// The objects of one namespace that have an index term.
    pub fn rows_with(&self, term: &str, namespace: &str) -> impl Iterator<Item = (&str, &Row)> {
        let names = self
            .index
            .get(term)
            .and_then(|by_namespace| by_namespace.get(namespace));
        let rows = self.rows.get(namespace);
        names
            .into_iter()
            .flatten()
            .filter_map(move |name| Some((&**name, rows?.get(name)?)))
    }

    /// Whether a namespace holds an object that could not be read.
    pub fn has_unreadable(&self, namespace: &str) -> bool {
        self.index
            .get(UNREADABLE)
            .is_some_and(|by_namespace| by_namespace.contains_key(namespace))
    }

    pub fn apply(&mut self, update: Update, now: Timestamp) -> Vec<Key> {
        self.departures.forget_old(now);
        match update {
            Update::Put(key, row) if row.is_ignored() => self.remove(key, row.version, now),
            Update::Put(key, row) => {
                self.advance(row.version);
                self.set(&key, Some(row), now);
                vec![key]
            }
            Update::Delete(key, version) => self.remove(key, version, now),
            Update::Bookmark(version) => {
                self.reached = self.reached.max(version);
                Vec::new()
            }
            Update::List(rows, version) => self.replace(rows, version, Health::Synced, now),
            Update::Absent => self.replace(Vec::new(), 0, Health::Absent, now),
            Update::Failed(cause) => {
                self.health = Health::Failed(cause);
                Vec::new()
            }
        }
    }

    fn remove(&mut self, key: Key, version: u64, now: Timestamp) -> Vec<Key> {
        // No other replica need wait for news of an object that no table keeps.
        if self.source.is_sparse() && self.row(&key.namespace, &key.name).is_none() {
            return self.apply(Update::Bookmark(version), now);
        }
        self.advance(version);
        self.set(&key, None, now);
        vec![key]
    }

    fn advance(&mut self, version: u64) {
        self.reached = self.reached.max(version);
        self.newest = self.newest.max(version);
    }

    fn replace(&mut self, mut rows: Vec<(Key, Row)>, version: u64, health: Health, now: Timestamp) -> Vec<Key> {
        rows.retain(|(_, row)| !row.is_ignored());
        // Versions go backwards when etcd is restored, and then an equal version proves nothing.
        let restored = version < self.reached;
        let mut changed = self.keys_missing_from(&rows);
        for key in &changed {
            self.set(key, None, now);
        }
        if restored {
            self.newest = 0;
        }
        for (key, row) in rows {
            self.newest = self.newest.max(row.version);
            let known = self
                .row(&key.namespace, &key.name)
                .is_some_and(|old| old.version == row.version);
            if restored || !known {
                self.set(&key, Some(row), now);
                changed.push(key);
            }
        }
        self.reached = version;
        self.health = health;
        changed
    }

    fn keys_missing_from(&self, listed: &[(Key, Row)]) -> Vec<Key> {
        let listed: HashSet<&Key> = listed.iter().map(|(key, _)| key).collect();
        self.rows()
            .map(|(key, _)| key)
            .filter(|key| !listed.contains(key))
            .collect()
    }

    fn set(&mut self, key: &Key, row: Option<Row>, now: Timestamp) {
        let namespace = key.namespace.as_str();
        let name = key.name.as_str();
        if let Some(old) = self.take(namespace, name)
            && row.as_ref().is_none_or(|new| new.uid != old.uid)
        {
            self.departures.add(key, old, now);
        }
        let Some(row) = row else { return };
        for term in self.source.index_terms(&row) {
            let by_namespace = self.index.entry(term.into()).or_default();
            by_namespace.entry(namespace.into()).or_default().insert(name.into());
        }
        self.rows.entry(namespace.into()).or_default().insert(name.into(), row);
    }

    /// Removes a row and its index terms, and leaves no empty maps behind.
    fn take(&mut self, namespace: &str, name: &str) -> Option<Row> {
        let rows = self.rows.get_mut(namespace)?;
        let row = rows.remove(name)?;
        if rows.is_empty() {
            self.rows.remove(namespace);
        }
        for term in self.source.index_terms(&row) {
            let Some(by_namespace) = self.index.get_mut(term) else {
                continue;
            };
            if let Some(names) = by_namespace.get_mut(namespace) {
                names.remove(name);
                if names.is_empty() {
                    by_namespace.remove(namespace);
                }
            }
            if by_namespace.is_empty() {
                self.index.remove(term);
            }
        }
        Some(row)
    }
}
