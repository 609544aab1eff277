//! The arithmetic of reservations, apart from where they are stored.
//!
//! A view lags, so it misses writes that were just admitted. The ledger, which all replicas change
//! by compare-and-swap, closes the gap. Every admitted growth is either
//!
//! - still an [`Entry`], which counts as used;
//! - within an [`Allowance`], which counts in full; or
//! - at or below the *watermark*, which a view must reach before it may judge.
//!
//! Every swap raises the watermark to what its view has applied, so an entry is dropped only
//! together with the proof that replaces it.

mod allowances;
mod batch;
pub mod expiry;
mod fairness;
mod format;
pub mod round;
mod turn;

use std::collections::BTreeMap;
use std::sync::Arc;

use admitd_core::store::{Source, Table};
use jiff::{SignedDuration, Timestamp};

pub use self::allowances::Admitted;
pub use self::batch::Outcome;
pub use self::fairness::{CAPACITY, NAMESPACE_ENTRIES};
pub use self::format::{Allowance, Entry, FORMAT, Ledger, Reserved, Unreadable};
use crate::admit::change::{Change, Stamp, Write};
use crate::usage::UsageView;

/// Growth that needs a reservation.
#[derive(Clone, Debug)]
pub struct ReservationRequest {
    /// The write that grows.
    pub change: Arc<Change>,
    /// A dry run is judged like any other claim, but reserves nothing.
    pub dry_run: bool,
}

/// The view must reach this version before it may judge. If the cluster has no such version, the
/// watermark is from before a restore: [reset](round::Draft::reset) it.
#[derive(Debug)]
pub struct Behind {
    pub source: Source,
    pub version: u64,
}

/// The answer to a GET of the object of an overdue write. For an allowance, that is the newest object of its namespace.
#[derive(Clone, Copy, Debug)]
pub struct Probe {
    /// The time at which the GET began. The answer tells nothing about writes whose deadline is later.
    pub started: Timestamp,
    /// `None` if there was no such object.
    pub version: Option<u64>,
}

impl Ledger {
    /// Drops the entries that `view` has resolved, and raises the watermark to it.
    pub fn catch_up(&mut self, view: UsageView, now: Timestamp) -> Result<(), Behind> {
        let tables = tables(view);
        for (resource, table) in &tables {
            let version = self.watermark.get(resource).copied().unwrap_or(0);
            if !table.has_reached(version) {
                return Err(Behind {
                    source: *table.source(),
                    version,
                });
            }
        }
        self.entries.retain(|entry| match tables.get(&entry.write.resource) {
            Some(table) => entry.write.could_be_stored() && !is_resolved(&entry.write, table),
            // It comes from a replica with other settings.
            None => entry.deadline > now,
        });
        self.allowances
            .retain(|allowance| tables.contains_key(&allowance.resource) || allowance.deadline() > now);
        for (resource, table) in &tables {
            self.raise(resource, table.newest());
        }
        Ok(())
    }

    /// The writes that are past their deadline. Each goes on counting until a [`Probe`] settles it.
    pub fn overdue(&self, view: UsageView, now: Timestamp) -> Vec<(Source, Write)> {
        let tables = tables(view);
        let entries = self.entries.iter().filter(|entry| entry.deadline <= now);
        let allowances = self.allowances.iter().filter(|allowance| allowance.deadline() <= now);
        let overdue = entries
            .map(|entry| entry.write.clone())
            .chain(allowances.map(Allowance::any_write));
        overdue
            .filter_map(|write| Some((*tables.get(&write.resource)?.source(), write)))
            .collect()
    }

    /// Drops the entries and allowances whose objects were probed after their deadline.
    pub fn expire_probed(&mut self, probe_of: impl Fn(&Write) -> Option<Probe>) {
        for entry in std::mem::take(&mut self.entries) {
            match probe_of(&entry.write) {
                Some(probe) if probe.started >= entry.deadline => {
                    self.raise(&entry.write.resource, probe.version.unwrap_or(0))
                }
                _ => self.entries.push(entry),
            }
        }
        for allowance in std::mem::take(&mut self.allowances) {
            match probe_of(&allowance.any_write()) {
                Some(probe) if probe.started >= allowance.deadline() => {
                    self.raise(&allowance.resource, probe.version.unwrap_or(0));
                }
                _ => self.allowances.push(allowance),
            }
        }
    }

    fn raise(&mut self, resource: &str, version: u64) {
        if version > self.watermark.get(resource).copied().unwrap_or(0) {
            self.watermark.insert(resource.into(), version);
        }
    }
}

/// The tables that usage depends on, by resource.
fn tables(view: UsageView<'_>) -> BTreeMap<String, &Table> {
    let sources = view.usage.counted().workload_sources();
    let table = |source: &Source| Some((source.resource.to_string(), view.store.table(source)?));
    sources.iter().filter_map(table).collect()
}

/// Whether `table` shows that the write was stored, or that it no longer can be. Equal charges
/// would prove nothing: a workload may go from 4 to 2 and back.
fn is_resolved(write: &Write, table: &Table) -> bool {
    let row = table.row(&write.object.namespace, &write.object.name);
    match &write.stamp {
        Stamp::Uid(uid) => row.is_some_and(|row| *row.uid == **uid) || table.saw_deleted(uid),
        Stamp::Base(base) => table.shows_past(&write.object, *base),
    }
}

/// Whether `then` is less than `period` from `now`. The clock may have been set back.
fn is_within(then: Option<Timestamp>, period: SignedDuration, now: Timestamp) -> bool {
    then.is_some_and(|then| now.duration_since(then).abs() < period)
}
