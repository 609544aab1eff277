//! The arithmetic of reservations, apart from where they are stored.
//!
//! A view lags, so it misses writes that were just admitted. The ledger, which all replicas change
//! by compare-and-swap, closes the gap. Every admitted growth is either
//!
//! - still an [`Entry`], which counts as used; or
//! - at or below the *watermark*, which a view must reach before it may judge.
//!
//! Every swap raises the watermark to what its view has applied, so an entry is dropped only
//! together with the proof that replaces it.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::affected::AffectedWorkload;
use super::charge::Charge;
use super::gpu_quota::Quota;
use super::judge::violations;
use super::usage::Usage;
use super::{Claim, Reservations, Stamp, Write};
use crate::admission::violation::Violation;
use crate::view::contents::Kind;
use crate::view::{Reader, Source, Table, Undecided, View};

/// The version of the stored format that this release reads and writes.
pub const FORMAT: u64 = 1;

/// A write has 34 s in the API server. The rest allows for clocks that differ.
const LIFETIME: SignedDuration = SignedDuration::from_secs(60);

/// How many entries one namespace may hold, so that no tenant can fill the ledger.
pub const NAMESPACE_ENTRIES: usize = 200;

/// The writes in flight, and how far a view must be to know of all others.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ledger {
    /// A `resourceVersion` for each resource that usage depends on.
    pub watermark: BTreeMap<String, u64>,
    /// The reservations.
    pub entries: Vec<Entry>,
}

/// One admitted write that no replica has yet seen stored or fail.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// The write.
    pub write: Write,
    /// What each workload that grows will cost in all, if the write succeeds.
    pub charges: Vec<Reserved>,
    /// When the write is sure to be over.
    pub deadline: Timestamp,
}

/// The new charge of a workload in the written object's namespace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Reserved {
    pub kind: Kind,
    pub name: String,
    pub charge: Charge,
}

impl Reserved {
    /// Format 1 has names for three kinds. A workload of another is named `<kind>/<name>`, which
    /// no object can be, so that a replica that does not know the kind counts it in full.
    fn of(kind: &str, workload: AffectedWorkload) -> Self {
        let charge = Charge {
            unsized_gpus: 0,
            ..workload.new.demand.charge
        };
        match Kind::named(kind) {
            Some(kind) => Self {
                kind,
                name: workload.name,
                charge,
            },
            None => Self {
                kind: Kind::LlmKube,
                name: format!("{kind}/{}", workload.name),
                charge,
            },
        }
    }

    /// The name of its kind, and its own.
    fn workload(&self) -> (&str, &str) {
        self.name.split_once('/').unwrap_or((self.kind.name(), &self.name))
    }
}

/// Why stored text is no ledger that we may use or replace.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Unreadable {
    #[error("it is corrupt ({0})")]
    Corrupt(#[from] serde_json::Error),
    #[error("it has format {0}, and this admitd reads format {FORMAT}")]
    Format(u64),
}

/// What must happen next.
#[derive(Debug)]
pub enum Step {
    /// Let the view reach this version, then step again. If even a fresh list does not, the
    /// watermark is from before a restore: [`Ledger::reset`] it.
    Reach(Source, u64),
    /// GET the objects of these overdue writes, [`Ledger::expire`] each, then step again.
    Probe(Vec<(Source, Write)>),
    /// The outcome of each claim. If the ledger's entries changed, they hold only once it is stored.
    Decided(Vec<Outcome>),
}

/// What comes of a claim.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It fits.
    Granted,
    /// It does not fit.
    Denied(Vec<Violation>),
    /// Its namespace holds too many entries. Try again soon.
    Crowded,
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u64,
    #[serde(flatten)]
    ledger: T,
}

impl Ledger {
    /// Reads the stored form.
    pub fn parse(text: &str) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        struct Header {
            format: u64,
        }

        match serde_json::from_str::<Header>(text)?.format {
            FORMAT => Ok(serde_json::from_str(text)?),
            other => Err(Unreadable::Format(other)),
        }
    }

    /// The stored form.
    pub fn to_json(&self) -> serde_json::Result<String> {
        serde_json::to_string(&Stored {
            format: FORMAT,
            ledger: self,
        })
    }

    /// Drops the entries that `view` has resolved and judges `claims` in order, or says what must
    /// happen first.
    pub fn step(&mut self, view: &View, claims: &[Claim], now: Timestamp) -> Step {
        let Some(usage) = view.usage() else {
            return Step::Decided(vec![Outcome::Granted; claims.len()]);
        };
        let tables = tables(view, usage);
        for (resource, table) in &tables {
            let mark = self.watermark.get(resource).copied().unwrap_or(0);
            if !table.has_reached(mark) {
                return Step::Reach(*table.source(), mark);
            }
        }
        // An entry of a resource that this view lacks comes from a replica with other settings.
        self.entries.retain(|entry| match tables.get(&entry.write.resource) {
            Some(table) => !is_resolved(&entry.write, table),
            None => entry.deadline > now,
        });
        let overdue = self
            .entries
            .iter()
            .filter(|entry| entry.deadline <= now)
            .map(|entry| &entry.write);
        let probes: Vec<_> = overdue
            .filter_map(|w| Some((*tables.get(&w.resource)?.source(), w.clone())))
            .collect();
        if !probes.is_empty() {
            return Step::Probe(probes);
        }
        for (resource, table) in &tables {
            self.raise(resource, table.newest());
        }
        let mut reservations = self.reservations();
        Step::Decided(
            claims
                .iter()
                .map(|claim| self.decide(claim, view, usage, &mut reservations, now))
                .collect(),
        )
    }

    /// Drops an overdue write, whose object a live GET found at `version` or not at all.
    pub fn expire(&mut self, write: &Write, version: Option<u64>) {
        self.entries.retain(|entry| entry.write != *write);
        self.raise(&write.resource, version.unwrap_or(0));
    }

    /// Forgets the watermark of `source`.
    pub fn reset(&mut self, source: &Source) {
        self.watermark.remove(&source.resource.to_string());
    }

    /// What the entries hold.
    pub fn reservations(&self) -> Reservations {
        let mut reservations = Reservations::default();
        self.entries.iter().for_each(|entry| entry.add_to(&mut reservations));
        reservations
    }

    fn raise(&mut self, resource: &str, version: u64) {
        if version > self.watermark.get(resource).copied().unwrap_or(0) {
            self.watermark.insert(resource.into(), version);
        }
    }

    fn decide(
        &mut self,
        claim: &Claim,
        view: &View,
        usage: &Usage,
        held: &mut Reservations,
        now: Timestamp,
    ) -> Outcome {
        let (change, read) = (&*claim.change, Reader::as_is(view.store()));
        let judged = Quota::covering(&change.key.namespace, read).and_then(|quotas| {
            let affected = change.affected_workloads(usage.settings(), read)?;
            Ok((violations(change, &affected, &quotas, usage, held, read)?, affected))
        });
        let affected = match judged {
            Ok((violations, affected)) if violations.is_empty() => affected,
            Ok((violations, _)) => return Outcome::Denied(violations),
            Err(Undecided::Failed(violation)) => return Outcome::Denied(vec![violation]),
            Err(Undecided::Needs(_)) => return Outcome::Denied(vec![Violation::undecided("the view is incomplete")]),
        };
        let growing = affected.into_iter().filter(AffectedWorkload::grows);
        let deadline = now.saturating_add(LIFETIME).unwrap_or(now);
        let entry = Entry {
            write: change.write(),
            charges: growing
                .map(|workload| Reserved::of(&change.kind.name, workload))
                .collect(),
            deadline,
        };
        if claim.dry_run || entry.charges.is_empty() {
            return Outcome::Granted;
        }
        // An entry never replaces another for the same object: either write may be the one that wins.
        if let Some(same) = self
            .entries
            .iter_mut()
            .find(|e| e.write == entry.write && e.charges == entry.charges)
        {
            same.deadline = same.deadline.max(deadline);
            return Outcome::Granted;
        }
        let neighbours = self
            .entries
            .iter()
            .filter(|other| other.write.object.namespace == change.key.namespace);
        let taken: usize = neighbours.map(Entry::weight).sum();
        if taken > 0 && taken + entry.weight() > NAMESPACE_ENTRIES {
            return Outcome::Crowded;
        }
        entry.add_to(held);
        self.entries.push(entry);
        Outcome::Granted
    }
}

impl Entry {
    /// How many entries it counts as: one for a Model with many services takes more room.
    fn weight(&self) -> usize {
        self.charges.len().div_ceil(4)
    }

    fn add_to(&self, reservations: &mut Reservations) {
        for reserved in &self.charges {
            let (kind, name) = reserved.workload();
            reservations.add(&self.write.object.namespace, kind, name, reserved.charge);
        }
    }
}

fn tables<'a>(view: &'a View, usage: &Usage) -> BTreeMap<String, &'a Table> {
    let sources = usage.settings().sources();
    sources
        .iter()
        .filter_map(|source| Some((source.resource.to_string(), view.store().table(source)?)))
        .collect()
}

/// Whether `table` shows that the write was stored, or that it no longer can be. Equal charges
/// would prove nothing: a workload may go from 4 to 2 and back.
fn is_resolved(write: &Write, table: &Table) -> bool {
    let row = table.row(&write.object.namespace, &write.object.name);
    match &write.stamp {
        Stamp::Uid(uid) => row.is_some_and(|row| *row.uid == **uid) || table.saw_deleted(uid),
        Stamp::Base(base) => table.has_reached(*base) && row.is_none_or(|row| row.version != *base),
    }
}
