//! A set of tables, and the news that keeps them up to date.

use jiff::Timestamp;

use super::source::{Row, Source};
use super::table::{Feed, Table};
use crate::k8s::resource::Key;

/// News about one source.
#[derive(Debug)]
pub enum Update {
    /// An object was added or changed.
    Put(Key, Row),
    /// An object went, at this version.
    Delete(Key, u64),
    /// Nothing else happened up to this version.
    Bookmark(u64),
    /// These are all its objects, as of this version.
    List(Vec<(Key, Row)>, u64),
    /// The cluster has no such resource.
    Absent,
    /// It cannot be listed, for this reason.
    Failed(String),
}

impl Update {
    /// The same update for a second reader, who gets the rows that `copy` picks. To them, the others are deleted.
    pub fn copied(&self, copy: fn(&Row) -> Option<Row>) -> Self {
        match self {
            Self::Put(key, row) => match copy(row) {
                Some(row) => Self::Put(key.clone(), row),
                None => Self::Delete(key.clone(), row.version),
            },
            Self::Delete(key, version) => Self::Delete(key.clone(), *version),
            Self::Bookmark(version) => Self::Bookmark(*version),
            Self::List(rows, version) => {
                let rows = rows.iter().filter_map(|(key, row)| Some((key.clone(), copy(row)?)));
                Self::List(rows.collect(), *version)
            }
            Self::Absent => Self::Absent,
            Self::Failed(cause) => Self::Failed(cause.clone()),
        }
    }
}

/// A set of tables.
#[derive(Debug, Default)]
pub struct Store {
    tables: Vec<Table>,
}

impl Store {
    /// Keeps the tables of `sources`, adds empty ones for new sources and drops the rest.
    pub fn declare(&mut self, sources: &[Source], feed: impl Fn(&Source) -> Feed) {
        self.tables.retain(|table| sources.contains(table.source()));
        for source in sources {
            if self.table(source).is_none() {
                self.tables.push(Table::new(*source, feed(source)));
            }
        }
    }

    /// Every table.
    pub fn tables(&self) -> &[Table] {
        &self.tables
    }

    /// The table of `source`, if it was declared.
    pub fn table(&self, source: &Source) -> Option<&Table> {
        self.tables.iter().find(|table| table.source() == source)
    }

    /// Applies `update`, and returns the keys whose rows changed.
    pub fn apply(&mut self, source: &Source, update: Update, now: Timestamp) -> Vec<Key> {
        let table = self.tables.iter_mut().find(|table| table.source() == source);
        table.map(|table| table.apply(update, now)).unwrap_or_default()
    }
}
