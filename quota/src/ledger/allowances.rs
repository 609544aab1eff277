//! Allowances: admitting a burst in memory, where there is ample room.
//!
//! A namespace with 400 GPUs free creates its second Pod within a second. With the swap for that Pod, the replica takes
//! an allowance of 32 GPUs, which every replica counts in full. It admits the next 32 Pods without a write, and keeps
//! their entries to itself. To *settle* the allowance, a later swap replaces it by those entries that are still in flight.
//!
//! | When | The holder |
//! | --- | --- |
//! | Half is used, or half of its time | Takes the next, if there is still ample room |
//! | It has been idle for a moment, or the next is there | Settles it |
//! | A request elsewhere lacks only its room, and *recalls* it | Settles it, and takes none under that quota for a while |
//! | The holder has died | Nothing. It is overdue after a minute, like a lost write. |

mod room;

use std::collections::{BTreeMap, VecDeque};

use admitd_core::k8s::quota_id::QuotaId;
use admitd_core::store::Reader;
use jiff::{SignedDuration, Timestamp};

use self::room::{Limits, Room};
use super::fairness::FairShares;
use super::format::{Allowance, Entry, Ledger, Recall};
use super::{ReservationRequest, is_resolved, is_within};
use crate::admit::change::Write;
use crate::amount::Amount;
use crate::usage::UsageView;

const USABLE_FOR: SignedDuration = SignedDuration::from_secs(2);
/// The time without a write after which an allowance goes back.
const IDLE: SignedDuration = SignedDuration::from_millis(500);
/// The time after a recall in which a live holder has settled an allowance. No request waits any longer for it.
const SETTLED_WITHIN: SignedDuration = SignedDuration::from_secs(5);
/// The most that the replicas' clocks may differ by.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(20);
/// The time after a recall in which the holder takes no allowance under that quota.
const RECALLED_FOR: SignedDuration = SignedDuration::from_secs(2);
/// Two writes within this time are a burst. Only the last few writes are remembered.
const BURST: SignedDuration = SignedDuration::from_secs(1);
const REMEMBERED: usize = 128;
/// The number of writes that the first allowance of a burst is for, and the most for a later one.
const FIRST_WRITES: u64 = 32;
const MOST_WRITES: u64 = 512;
const MOST_HELD: usize = 64;
/// Settling must always fit into the ledger. So the entries of all allowances may have only this part of its capacity.
const PART_OF_CAPACITY: usize = 16;

/// A namespace and a resource.
type Scope = (String, String);

fn scope_of(write: &Write) -> Scope {
    (write.object.namespace.clone(), write.resource.clone())
}

/// A write has been admitted from an allowance.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Admitted {
    /// Whether a round should start now, so that the next allowance is there in time.
    pub runs_low: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// The swap that stores it has not been answered.
    Requested,
    Open,
    /// It admits nothing more, and every swap tries to settle it.
    Closed,
}

/// An allowance of this replica's.
struct Held {
    stored: Allowance,
    state: State,
    /// The size of one write.
    unit: Amount,
    left: Amount,
    /// The namespace's limits when it was taken. Other limits need a new look at the room.
    limits: Limits,
    writes: u64,
    used_at: Timestamp,
    in_flight: Vec<Entry>,
    /// The bytes that those entries may have, out of the namespace's share of the ledger.
    most_bytes: usize,
}

/// What one replica knows of its own allowances.
pub(super) struct Allowances {
    holder: String,
    capacity: usize,
    taken: u64,
    held: Vec<Held>,
    /// The last writes that needed a round.
    recent: VecDeque<(Timestamp, Scope)>,
    /// The last recalls: when each was seen, its quota, and the namespace of its allowance.
    recalls: Vec<(Timestamp, QuotaId, String)>,
    is_giving_back: bool,
}

impl Allowance {
    /// Whether the holder would have settled it by now if it could.
    pub(super) fn is_lost(&self, now: Timestamp) -> bool {
        let is_unanswered = |recall: &Recall| now.duration_since(recall.since) > SETTLED_WITHIN;
        self.recall.as_ref().is_some_and(is_unanswered) || now.duration_since(self.usable_until) > CLOCK_SKEW
    }

    fn is_same(&self, other: &Self) -> bool {
        (&self.holder, self.serial) == (&other.holder, other.serial)
    }
}

impl Ledger {
    /// Asks back the allowances that take room of `quota` from `namespace`.
    pub(super) fn recall(&mut self, quota: &QuotaId, namespace: &str, view: UsageView, now: Timestamp) {
        let competes = |allowance: &&mut Allowance| compete_for(quota, [namespace, &allowance.namespace], view);
        for allowance in self.allowances.iter_mut().filter(competes) {
            allowance.recall.get_or_insert_with(|| Recall {
                quota: quota.to_string(),
                since: now,
            });
        }
    }
}

/// Whether the second namespace draws on the same room of `quota` as the first. A default quota is each one's own.
fn compete_for(quota: &QuotaId, [one, other]: [&str; 2], view: UsageView) -> bool {
    one == other || (view.usage.tree().is_shared(quota) && view.usage.coverage(other, view.store).has(quota))
}

impl Held {
    fn scope(&self) -> Scope {
        (self.stored.namespace.clone(), self.stored.resource.clone())
    }

    fn is_usable(&self, now: Timestamp) -> bool {
        let time_left = self.stored.usable_until.duration_since(now);
        self.state == State::Open && time_left.is_positive() && time_left <= USABLE_FOR
    }

    fn is_idle(&self, now: Timestamp) -> bool {
        !is_within(Some(self.used_at), IDLE, now)
    }

    fn runs_low(&self, now: Timestamp) -> bool {
        self.left.gpus().saturating_mul(2) <= self.stored.amount.gpus
            || self.stored.usable_until.duration_since(now) < USABLE_FOR / 2
    }

    fn bytes(&self) -> usize {
        self.in_flight.iter().map(Entry::size).sum()
    }
}

impl Allowances {
    pub fn new(holder: String, capacity: usize) -> Self {
        Self {
            holder,
            capacity,
            taken: 0,
            held: Vec::new(),
            recent: VecDeque::new(),
            recalls: Vec::new(),
            is_giving_back: false,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    pub fn give_back(&mut self) {
        self.is_giving_back = true;
    }

    /// The policy has found nothing against `request` in the view. So only the room of other writes in flight is in question.
    pub fn admit(&mut self, request: &ReservationRequest, view: UsageView, now: Timestamp) -> Option<Admitted> {
        let change = &*request.change;
        let scope = (&change.key.namespace, &change.source.resource.to_string());
        let is_here = |held: &Held| (&held.stored.namespace, &held.stored.resource) == scope && held.is_usable(now);
        if request.dry_run || !self.held.iter().any(is_here) {
            return None;
        }
        let read = Reader::as_is(view.store);
        let affected = change.affected_workloads(view.usage, read).ok()?;
        let entry = Entry::of(change, &affected, view.usage, read, now)?;
        let cost = entry.most_added()?;
        let limits = Limits::of(&change.key.namespace, &affected, view, now)?;
        let covers = |held: &Held| is_here(held) && held.limits == limits && !cost.exceeds(&held.left);
        let index = self.held.iter().rposition(covers)?;

        let table = view.store.table(&change.source)?;
        self.held[index].in_flight.retain(|own| !is_resolved(&own.write, table));
        let of_all: usize = self.held.iter().map(Held::bytes).sum();
        if self.held[index].bytes() + entry.size() > self.held[index].most_bytes
            || of_all > self.capacity / PART_OF_CAPACITY
        {
            return None;
        }
        let held = &mut self.held[index];
        let ran_low = held.runs_low(held.used_at);
        held.left = held.left.beyond(&cost);
        held.writes += 1;
        held.used_at = now;
        held.in_flight.push(entry);
        Some(Admitted {
            runs_low: held.runs_low(now) && !ran_low,
        })
    }

    /// Replaces in `ledger` each allowance that is over by its entries. The swap raises the watermark past those that
    /// the view has resolved meanwhile.
    pub fn settle(&mut self, ledger: &mut Ledger, now: Timestamp) {
        self.held.retain(|held| held.state != State::Requested);
        let newest: BTreeMap<Scope, u64> = self
            .held
            .iter()
            .map(|held| (held.scope(), held.stored.serial))
            .collect();
        self.recalls
            .retain(|(time, ..)| is_within(Some(*time), RECALLED_FOR, now));
        for held in &mut self.held {
            let stored = ledger.allowances.iter().find(|stored| stored.is_same(&held.stored));
            let recall = stored.and_then(|stored| stored.recall.as_ref());
            self.recalls
                .extend(recall.map(|recall| (now, QuotaId::parse(&recall.quota), held.stored.namespace.clone())));
            let is_over = self.is_giving_back
                || !held.is_usable(now)
                || held.is_idle(now)
                || newest[&held.scope()] != held.stored.serial
                || recall.is_some();
            if is_over {
                held.state = State::Closed;
            }
        }
        ledger.allowances.retain(|allowance| {
            match self.held.iter().find(|held| held.stored.is_same(allowance)) {
                Some(held) if held.state == State::Open => return true,
                Some(held) => ledger.entries.extend(held.in_flight.iter().cloned()),
                // One of ours that we do not hold is from a swap whose answer was lost, and has admitted nothing.
                None => return allowance.holder != self.holder,
            }
            false
        });
    }

    /// Adds to `ledger` the allowances that bursts need. `reserved` are the writes that this round has admitted.
    pub fn take(&mut self, ledger: &mut Ledger, reserved: &[Write], view: UsageView, now: Timestamp) {
        let mut wanted = self.wanted(ledger, reserved, now);
        // A write to a Model or a runtime may bear on any number of workloads, and only a round bounds that work.
        wanted.retain(|(_, resource), _| view.usage.counted().kind(resource).is_some());
        if wanted.is_empty() || self.is_giving_back {
            return;
        }
        let shares = FairShares::of(&ledger.entries, self.capacity);
        let mut room = Room::beside(ledger, &self.holder, view, now);
        for ((namespace, resource), (unit, writes)) in wanted {
            let is_recalled = self
                .recalls
                .iter()
                .any(|(_, quota, there)| compete_for(quota, [there, &namespace], view));
            // The other replica may hold one too.
            let here = self
                .held
                .iter()
                .filter(|held| held.stored.namespace == namespace && held.state != State::Closed);
            let promised: usize = here.map(|held| held.most_bytes).sum();
            let most_bytes = shares.left_for_burst(&namespace).saturating_sub(promised) / 2;
            if self.held.len() >= MOST_HELD || is_recalled || most_bytes < self.capacity / 256 {
                continue;
            }
            let Some(limits) = Limits::of(&namespace, &[], view, now) else {
                continue;
            };
            let Some(amount) = room.for_writes(&namespace, &resource, &unit, writes) else {
                continue;
            };
            self.taken += 1;
            let stored = Allowance {
                holder: self.holder.clone(),
                serial: self.taken,
                namespace,
                resource,
                amount: (&amount).into(),
                usable_until: now.saturating_add(USABLE_FOR).unwrap_or(now),
                recall: None,
            };
            room.take(&stored);
            ledger.allowances.push(stored.clone());
            self.held.push(Held {
                stored,
                state: State::Requested,
                unit,
                left: amount,
                limits,
                writes: 0,
                used_at: now,
                in_flight: Vec::new(),
                most_bytes,
            });
        }
    }

    /// For each scope that has a burst and lacks an allowance for it, the size of a write and the number of writes.
    fn wanted(&mut self, ledger: &Ledger, reserved: &[Write], now: Timestamp) -> BTreeMap<Scope, (Amount, u64)> {
        let mut wanted: BTreeMap<Scope, (Amount, u64)> = BTreeMap::new();
        for entry in ledger.entries.iter().filter(|entry| reserved.contains(&entry.write)) {
            let scope = scope_of(&entry.write);
            let is_burst = self
                .recent
                .iter()
                .any(|(time, earlier)| *earlier == scope && is_within(Some(*time), BURST, now));
            self.recent.truncate(REMEMBERED - 1);
            self.recent.push_front((now, scope.clone()));
            if let Some(cost) = entry.most_added().filter(|_| is_burst) {
                let (unit, _) = wanted.entry(scope).or_insert((Amount::default(), FIRST_WRITES));
                *unit = unit.at_least(cost);
            }
        }
        for held in self.held.iter().filter(|held| held.state == State::Open) {
            let scope = held.scope();
            let unit = wanted
                .remove(&scope)
                .map(|(unit, _)| unit)
                .unwrap_or_default()
                .at_least(&held.unit);
            if (held.writes > 0 && held.runs_low(now)) || unit.exceeds(&held.left) {
                wanted.insert(scope, (unit, (8 * held.writes).clamp(FIRST_WRITES, MOST_WRITES)));
            }
        }
        wanted
    }

    /// Takes note of the ledger as a round has stored or read it.
    pub fn follow(&mut self, stored: &Ledger) {
        self.held
            .retain(|held| stored.allowances.iter().any(|own| own.is_same(&held.stored)));
        for held in self.held.iter_mut().filter(|held| held.state == State::Requested) {
            held.state = State::Open;
        }
    }
}
