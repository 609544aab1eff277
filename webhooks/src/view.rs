//! What admitd knows about the cluster: a table of small typed projections for each [`Source`].
//!
//! Watches and files fill a view through the same [`Update`]s. Policies read it through a
//! [`Reader`], which knows when a missing row proves nothing.

mod departures;
mod namespace;
mod need;
mod reader;
pub mod size;
mod source;
mod store;
mod table;

use std::any::Any;
use std::fmt::Debug;

use jiff::Timestamp;

pub use namespace::Namespace;
pub use need::{Answer, Answers, Need, Undecided};
pub use reader::Reader;
pub(crate) use source::{Data, Projector};
pub use source::{Projection, Row, Source};
pub use store::{Store, Update};
pub use table::{Feed, Health, Table};

use crate::k8s::object::DecodeError;
use crate::k8s::resource::Key;

/// Sums over the tables that are kept up to date as updates arrive, so that no decision scans.
pub(crate) trait Aggregate: Any + Debug + Send + Sync {
    /// Catches up with a change to the object `key` of `source`.
    fn follow(&mut self, store: &Store, source: &Source, key: &Key);

    /// Catches up with what ends by itself.
    fn pass_time(&mut self, store: &Store, now: Timestamp);
}

/// The in-memory view.
#[derive(Debug, Default)]
pub struct View {
    pub(crate) store: Store,
    pub(crate) aggregate: Option<Box<dyn Aggregate>>,
    pub(crate) now: Timestamp,
}

impl View {
    /// The tables.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Applies news about one source.
    pub fn apply(&mut self, source: &Source, update: Update, now: Timestamp) {
        let changed = self.store.apply(source, update, now);
        self.pass_time(now);
        if let Some(aggregate) = &mut self.aggregate {
            for key in &changed {
                aggregate.follow(&self.store, source, key);
            }
        }
    }

    /// Tells the time, by which a Pod's grace period or a quota's raise ends.
    pub fn pass_time(&mut self, now: Timestamp) {
        self.now = self.now.max(now);
        if let Some(aggregate) = &mut self.aggregate {
            aggregate.pass_time(&self.store, now);
        }
    }

    /// Whether a table holds objects of this kind.
    pub fn holds(&self, group: &str, kind: &str) -> bool {
        !self.sources_of(group, kind).is_empty()
    }

    /// Puts an object into every table of its kind. If it is unreadable it is kept as such, and
    /// the error says why.
    pub fn insert(&mut self, group: &str, kind: &str, text: &str) -> Result<(), DecodeError> {
        let mut fault = None;
        for source in self.sources_of(group, kind) {
            let (key, row) = source.row(text)?;
            fault = fault.or(row.fault().cloned());
            self.apply(&source, Update::Put(key, row), Timestamp::UNIX_EPOCH);
        }
        fault.map_or(Ok(()), Err)
    }

    pub(crate) fn sources_of(&self, group: &str, kind: &str) -> Vec<Source> {
        let sources = self.store.tables().iter().map(|table| *table.source());
        sources
            .filter(|source| source.resource.group == group && source.resource.kind == kind)
            .collect()
    }
}
