//! Judging the claims of one round, each beside the entries of those before it.

use std::collections::HashMap;

use admitd_core::admission::violation::Violation;
use admitd_core::store::{Reader, Undecided};
use jiff::Timestamp;

use super::ReservationRequest;
use super::fairness::FairShares;
use super::format::{Entry, Ledger, Reserved};
use crate::admit::affected::AffectedWorkload;
use crate::admit::change::Change;
use crate::admit::checks::Judge;
use crate::admit::projected::Proposal;
use crate::amount::Amount;
use crate::usage::reservations::Reservations;
use crate::usage::{Usage, UsageView};

/// An entry names this many workloads. More share one charge, so that its size is bounded.
const NAMED_WORKLOADS: usize = 4;

/// The most checks of a workload against a quota that a round makes for one namespace, since all tenants wait for it.
const CHECKS_PER_NAMESPACE: usize = 1000;

/// The ledger's answer to a request for a reservation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The write fits.
    Granted,
    /// The write does not fit.
    Denied(Vec<Violation>),
    /// The namespace has had its fair share of the ledger, or of this round. Try again soon.
    Crowded,
}

struct Batch<'a> {
    entries: &'a mut Vec<Entry>,
    usage: &'a Usage,
    read: Reader<'a>,
    now: Timestamp,
    reservations: Reservations,
    shares: FairShares,
    checks_by_namespace: HashMap<&'a str, usize>,
}

impl Ledger {
    /// Judges `requests` in order, once [`Self::catch_up`] has passed. If the entries change, the outcomes are valid
    /// only once the ledger is stored. `capacity` is the store's, in bytes.
    pub fn judge(
        &mut self,
        view: UsageView,
        requests: &[ReservationRequest],
        now: Timestamp,
        capacity: usize,
    ) -> Vec<Outcome> {
        let UsageView { usage, store } = view;
        let mut batch = Batch {
            reservations: self.reservations(),
            shares: FairShares::of(&self.entries, capacity),
            entries: &mut self.entries,
            usage,
            read: Reader::as_is(store),
            now,
            checks_by_namespace: HashMap::new(),
        };
        let outcome = |request| match batch.decide(request) {
            Ok(outcome) => outcome,
            Err(Undecided::Failed(violation)) => Outcome::Denied(vec![violation]),
            Err(Undecided::Needs(_)) => Outcome::Denied(vec![Violation::undecided("the view is incomplete")]),
        };
        requests.iter().map(outcome).collect()
    }
}

impl<'a> Batch<'a> {
    fn decide(&mut self, request: &'a ReservationRequest) -> Result<Outcome, Undecided> {
        let change = &*request.change;
        let checks = self.checks_by_namespace.entry(&change.key.namespace).or_default();
        if *checks >= CHECKS_PER_NAMESPACE {
            return Ok(Outcome::Crowded);
        }
        let quotas = self.usage.covering(&change.key.namespace, self.read)?;
        let affected = change.affected_workloads(self.usage, self.read)?;
        *checks += quotas.len() * affected.len();

        let proposal = Proposal {
            change,
            affected: &affected,
            usage: self.usage,
            reservations: &self.reservations,
            read: self.read,
            now: self.now,
        };
        let violations = Judge::new(proposal, &quotas).findings()?.violations;
        if !violations.is_empty() {
            return Ok(Outcome::Denied(violations));
        }
        let entry = Entry {
            write: change.write(),
            charges: self.charges(change, &affected),

            deadline: self.now.saturating_add(change.lifetime(self.read)).unwrap_or(self.now),
        };

        if request.dry_run || entry.charges.is_empty() || !entry.write.could_be_stored() {
            return Ok(Outcome::Granted);
        }
        Ok(self.add(entry))
    }

    /// The reservation for each top-level workload that a view could count too low: the charge of its written Pod or
    /// claim, or else its own new charge.
    fn charges(&self, change: &Change, affected: &[AffectedWorkload]) -> Vec<Reserved> {
        let mut named = Vec::new();
        let mut uncounted = Amount::default();
        for workload in affected.iter().filter(|workload| workload.grows()) {
            if let Some(rise) = &workload.rise {
                return vec![Reserved::of_pod_or_claim(workload.kind, &workload.name, &rise.after)];
            }
            let declared = &workload.new.demand.charge;
            let in_view = self.usage.charge(workload.kind, &change.key.namespace, &workload.name);
            let beyond = declared.beyond(in_view).at_least(declared.beyond(&workload.counted));
            if !beyond.is_zero() {
                named.push(Reserved::new(workload.kind, &workload.name, declared));
                uncounted += beyond;
            }
        }
        if named.len() <= NAMED_WORKLOADS {
            return named;
        }
        vec![Reserved::new(
            &change.source.resource.to_string(),
            &change.key.name,
            &uncounted,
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
