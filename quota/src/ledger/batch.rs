//! Judging the requests of one round, each beside the entries of those before it.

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
    /// The write lacks only room that is in allowances, which have been asked back. Try again soon.
    Recalled,
}

struct Batch<'a> {
    ledger: &'a mut Ledger,
    usage: &'a Usage,
    read: Reader<'a>,
    now: Timestamp,
    /// The entries, and the allowances that will not come back.
    reservations: Reservations,
    /// The same with all allowances, if there are further ones.
    with_allowances: Option<Reservations>,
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
        let mut reservations = self.reservations();
        let (lost, live): (Vec<_>, Vec<_>) = self.allowances.iter().partition(|own| own.is_lost(now));
        lost.iter().for_each(|allowance| allowance.add_to(&mut reservations, 1));
        let mut with_allowances = (!live.is_empty()).then(|| reservations.clone());
        if let Some(all) = &mut with_allowances {
            live.iter().for_each(|allowance| allowance.add_to(all, 1));
        }
        let mut batch = Batch {
            reservations,
            with_allowances,
            shares: FairShares::of(&self.entries, capacity),
            ledger: self,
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

        let violations_beside = |reservations| {
            let proposal = Proposal {
                change,
                affected: &affected,
                usage: self.usage,
                reservations,
                read: self.read,
                now: self.now,
            };
            Ok::<_, Undecided>(Judge::new(proposal, &quotas).findings()?.violations)
        };
        // A dry run takes no room, so it asks for none back.
        let with_allowances = self.with_allowances.as_ref().filter(|_| !request.dry_run);
        let obstacles = violations_beside(with_allowances.unwrap_or(&self.reservations))?;
        if !obstacles.is_empty() {
            let violations = match with_allowances {
                Some(_) => violations_beside(&self.reservations)?,
                None => return Ok(Outcome::Denied(obstacles)),
            };
            if !violations.is_empty() {
                return Ok(Outcome::Denied(violations));
            }
            let view = UsageView {
                usage: self.usage,
                store: self.read.store(),
            };
            let short = obstacles.iter().filter_map(|obstacle| obstacle.quota.as_ref());
            short.for_each(|quota| self.ledger.recall(quota, &change.key.namespace, view, self.now));
            return Ok(Outcome::Recalled);
        }
        let entry = Entry::of(change, &affected, self.usage, self.read, self.now).filter(|_| !request.dry_run);
        Ok(entry.map_or(Outcome::Granted, |entry| self.add(entry)))
    }

    fn add(&mut self, entry: Entry) -> Outcome {
        // An entry never replaces another for the same object: either write may be the one that wins.
        let is_same = |other: &&mut Entry| other.write == entry.write && other.charges == entry.charges;
        if let Some(same) = self.ledger.entries.iter_mut().find(is_same) {
            same.deadline = same.deadline.max(entry.deadline);
            return Outcome::Granted;
        }
        if !self.shares.has_room_for(&entry) {
            return Outcome::Crowded;
        }
        self.shares.add(&entry);
        entry.add_to(&mut self.reservations);
        self.with_allowances.iter_mut().for_each(|all| entry.add_to(all));
        self.ledger.entries.push(entry);
        Outcome::Granted
    }
}

impl Entry {
    /// `None` if the write needs no reservation after all.
    pub(super) fn of(
        change: &Change,
        affected: &[AffectedWorkload],
        usage: &Usage,
        read: Reader,
        now: Timestamp,
    ) -> Option<Self> {
        let entry = Self {
            write: change.write(),
            charges: charges(change, affected, usage),
            deadline: now.saturating_add(change.lifetime(read)).unwrap_or(now),
        };
        (!entry.charges.is_empty() && entry.write.could_be_stored()).then_some(entry)
    }
}

/// The reservation for each top-level workload that a view could count too low: the charge of its written Pod or
/// claim, or else its own new charge.
fn charges(change: &Change, affected: &[AffectedWorkload], usage: &Usage) -> Vec<Reserved> {
    let mut named = Vec::new();
    let mut uncounted = Amount::default();
    for workload in affected.iter().filter(|workload| workload.grows()) {
        if let Some(rise) = &workload.rise {
            return vec![Reserved::of_pod_or_claim(workload.kind, &workload.name, &rise.after)];
        }
        let declared = &workload.new.demand.charge;
        let in_view = usage.charge(workload.kind, &change.key.namespace, &workload.name);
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
