//! Judging the claims of one round, each beside the entries of those before it.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use super::format::{Entry, Ledger, Reserved};
use super::shares::Shares;
use crate::admission::violation::Violation;
use crate::quota::Claim;
use crate::quota::affected::AffectedWorkload;
use crate::quota::change::Change;
use crate::quota::charge::Charge;
use crate::quota::judge::violations;
use crate::quota::reservations::Reservations;
use crate::quota::usage::Usage;
use crate::view::{Reader, Undecided, View};

/// A write has 34 s in the API server. The rest allows for clocks that differ.
const LIFETIME: SignedDuration = SignedDuration::from_secs(60);

/// An entry names this many workloads. More share one charge, so that its size is bounded.
const NAMED_WORKLOADS: usize = 4;

/// How many times a round holds a workload of one namespace against a quota, since all tenants wait for it.
const CHECKS_PER_NAMESPACE: usize = 1000;

/// What comes of a claim.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It fits.
    Granted,
    /// It does not fit.
    Denied(Vec<Violation>),
    /// Its namespace has had its share of the ledger, or of this round. Try again soon.
    Crowded,
}

struct Batch<'a> {
    entries: &'a mut Vec<Entry>,
    usage: &'a Usage,
    read: Reader<'a>,
    deadline: Timestamp,
    reservations: Reservations,
    shares: Shares,
    checks_by_namespace: HashMap<&'a str, usize>,
}

impl Ledger {
    /// Judges `claims` in order, once [`Self::catch_up`] has passed. If the entries change, the
    /// outcomes hold only once the ledger is stored. `capacity` is the store's, in bytes.
    #[doc(hidden)]
    pub fn judge(&mut self, view: &View, claims: &[Claim], now: Timestamp, capacity: usize) -> Vec<Outcome> {
        let Some(usage) = view.usage() else {
            return vec![Outcome::Granted; claims.len()];
        };
        let mut batch = Batch {
            reservations: self.reservations(),
            shares: Shares::of(&self.entries, capacity),
            entries: &mut self.entries,
            usage,
            read: Reader::as_is(view.store()),
            deadline: now.saturating_add(LIFETIME).unwrap_or(now),
            checks_by_namespace: HashMap::new(),
        };
        let outcome = |claim| match batch.decide(claim) {
            Ok(outcome) => outcome,
            Err(Undecided::Failed(violation)) => Outcome::Denied(vec![violation]),
            Err(Undecided::Needs(_)) => Outcome::Denied(vec![Violation::undecided("the view is incomplete")]),
        };
        claims.iter().map(outcome).collect()
    }
}

impl<'a> Batch<'a> {
    fn decide(&mut self, claim: &'a Claim) -> Result<Outcome, Undecided> {
        let change = &*claim.change;
        let checks = self.checks_by_namespace.entry(&change.key.namespace).or_default();
        if *checks >= CHECKS_PER_NAMESPACE {
            return Ok(Outcome::Crowded);
        }
        let quotas = self.usage.covering(&change.key.namespace, self.read)?;
        let affected = change.affected_workloads(&self.usage.settings().rates, self.read)?;
        *checks += quotas.len() * affected.len();

        let violations = violations(change, &affected, &quotas, self.usage, &self.reservations, self.read)?;
        if !violations.is_empty() {
            return Ok(Outcome::Denied(violations));
        }
        let entry = Entry {
            write: change.write(),
            charges: self.charges(change, &affected),
            deadline: self.deadline,
        };
        if claim.dry_run || entry.charges.is_empty() || !entry.write.could_be_stored() {
            return Ok(Outcome::Granted);
        }
        Ok(self.add(entry))
    }

    /// What must be reserved: the new charge of each workload that a view could count too low.
    fn charges(&self, change: &Change, affected: &[AffectedWorkload]) -> Vec<Reserved> {
        let mut named = Vec::new();
        let mut uncounted = Charge::default();
        for workload in affected.iter().filter(|workload| workload.grows()) {
            let charge = workload.new.demand.charge;
            let in_view = self
                .usage
                .charge(&change.kind.name, &change.key.namespace, &workload.name);
            let beyond = charge.beyond(in_view).at_least(charge.beyond(workload.counted));
            if beyond.exceeds(Charge::default()) {
                named.push(Reserved::new(&change.kind.name, &workload.name, charge));
                uncounted = uncounted + beyond;
            }
        }
        if named.len() <= NAMED_WORKLOADS {
            return named;
        }
        vec![Reserved::new(
            &change.source.resource.to_string(),
            &change.key.name,
            uncounted,
        )]
    }

    fn add(&mut self, entry: Entry) -> Outcome {
        // An entry never replaces another for the same object: either write may be the one that wins.
        let is_same = |other: &&mut Entry| other.write == entry.write && other.charges == entry.charges;
        if let Some(same) = self.entries.iter_mut().find(is_same) {
            same.deadline = same.deadline.max(entry.deadline);
            return Outcome::Granted;
        }
        if !self.shares.has_room_for(&entry) {
            return Outcome::Crowded;
        }
        self.shares.add(&entry);
        entry.add_to(&mut self.reservations);
        self.entries.push(entry);
        Outcome::Granted
    }
}
