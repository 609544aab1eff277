//! Judging the claims of one round, each beside the entries of those before it.

use std::collections::HashMap;

use admitd_core::admission::violation::Violation;
use admitd_core::k8s::names::is_dns_subdomain;
use admitd_core::store::{Reader, Source, Undecided};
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
use crate::workload::kinds::resource_claim::ResourceClaimTemplate;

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

        // A Pod pays the larger of its templates and its claims, so each claim must see those before it.
        if let Some(pod) = change.owning_pod()
            && self
                .reservations
                .has_sibling(&change.key.namespace, pod, &change.object_id())
        {
            return Ok(Outcome::Crowded);
        }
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
        // The tenant writes the owner's name, which may be one that no Pod can have.
        let owner_pod = change.owning_pod().filter(|pod| is_dns_subdomain(&pod.name));
        let entry = Entry {
            write: change.write(),
            charges: self.charges(change, &affected),
            owner_pod: owner_pod.map(|pod| pod.name.to_string()),
            deadline: self.now.saturating_add(change.lifetime(self.read)).unwrap_or(self.now),
        };
        let holds_nothing = entry.charges.is_empty() && entry.owner_pod.is_none();
        if request.dry_run || holds_nothing || !entry.write.could_be_stored() {
            return Ok(Outcome::Granted);
        }
        Ok(self.add(entry))
    }

    /// The reservation for each top-level workload that a view could count too low: the amount that a Pod or a
    /// ResourceClaim adds to it, or else its new charge.
    fn charges(&self, change: &Change, affected: &[AffectedWorkload]) -> Vec<Reserved> {
        let mut named = Vec::new();
        let mut uncounted = Amount::default();
        for workload in affected.iter().filter(|workload| workload.grows()) {
            let declared = &workload.new.demand.charge;
            let started = workload.start.as_ref().map(|start| &start.added);
            let mut beyond = started.cloned().unwrap_or_default();
            if workload.declares_more() {
                let in_view = self.usage.charge(workload.kind, &change.key.namespace, &workload.name);
                beyond = beyond
                    .at_least(declared.beyond(in_view))
                    .at_least(declared.beyond(&workload.counted));
            }
            if !beyond.is_zero() {
                named.push(Reserved::new(
                    workload.kind,
                    &workload.name,
                    started.unwrap_or(declared),
                ));
                uncounted += beyond;
            }
        }
        // A template raises both what workloads declare and what their Pods use, and one number must do for both.
        let is_template = change.source == Source::of::<ResourceClaimTemplate>();
        if named.is_empty() || (named.len() <= NAMED_WORKLOADS && !is_template) {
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
