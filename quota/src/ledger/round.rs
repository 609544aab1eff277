//! A replica's rounds at the ledger, as a state machine without I/O. The server and the tests' simulation both drive it.
//!
//! A round judges all requests that wait, and stores their reservations in one compare-and-swap:
//!
//! ```text
//! begin ──▶ Read ──▶ Judge ──▶ Swap ──▶ Answer
//!   │        ▲       │ ▲  │               ▲
//!   │        └───────┤ │  └───────────────┘ nothing to store
//!   └──▶ Judge       ▼ │
//!                   Reach
//! ```
//!
//! A swap proves that the ledger was current. So a round starts from what the replica stored last, and reads only if it
//! then has nothing to store, or if another replica is writing too.
//!
//! Most requests of a burst need no round at all, since [`Rounds::admit`] takes them from an allowance.

use admitd_core::store::Source;
use jiff::{SignedDuration, Timestamp};

use super::allowances::{Admitted, Allowances};
use super::batch::Outcome;
use super::format::Ledger;
use super::turn::Turns;
use super::{Behind, ReservationRequest, is_within};
use crate::admit::change::Write;
use crate::usage::UsageView;

/// How often a replica writes only to drop entries.
pub const CLEAN_UP_PERIOD: SignedDuration = SignedDuration::from_secs(1);
/// How often a replica that holds allowances renews or settles them, and looks for recalls.
pub const ALLOWANCE_PERIOD: SignedDuration = SignedDuration::from_millis(200);
/// How long after a lost swap another replica is taken to be writing too.
const CONTENDED_FOR: SignedDuration = SignedDuration::from_secs(1);

/// The ledger as it is stored. `V` is what a compare-and-swap needs, such as a `resourceVersion`.
#[derive(Clone, Default)]
pub struct Stored<V> {
    pub ledger: Ledger,
    /// The note of a replica that asks for its turn.
    pub turn: Option<String>,
    pub version: V,
}

/// The next step for the driver. After any failure it begins a new round.
pub enum Next<V> {
    /// Read the ledger, and pass it to [`Rounds::was_read`].
    Read(How),
    /// Call [`Rounds::judge`] with the requests that wait.
    Judge(Draft<V>),
    /// Let the view reach this version, and judge the draft again. If the cluster has no such version, first
    /// [reset](Draft::reset) its watermark.
    Reach(Behind, Draft<V>),
    /// Store this ledger, without any note, unless the stored one is no longer at its `version`. Then call
    /// [`Rounds::was_swapped`] or [`Rounds::lost_swap`].
    Swap(Stored<V>, Vec<Outcome>),
    /// The round is over. Give each request that was judged its outcome.
    Answer(Vec<Outcome>),
}

/// How to read the ledger.
#[derive(Debug, PartialEq)]
pub enum How {
    Now,
    /// Pause first, since it is another replica's turn.
    AfterPause,
    /// Read by a write that puts this note beside the ledger.
    AskingForTurn(String),
}

/// A ledger that is being judged.
pub struct Draft<V> {
    stored: Stored<V>,
    /// `None` until the first attempt.
    changed: Option<Ledger>,
    /// Whether `stored` was read in this round, and is not just what this replica stored last.
    was_read: bool,
    was_reset: bool,
}

impl<V> Draft<V> {
    fn new(stored: Stored<V>, was_read: bool) -> Self {
        Self {
            stored,
            changed: None,
            was_read,
            was_reset: false,
        }
    }

    /// Forgets the watermark of `source`, which is from before etcd was restored.
    pub fn reset(&mut self, source: &Source) {
        if let Some(ledger) = &mut self.changed {
            ledger.watermark.remove(&source.resource.to_string());
            self.was_reset = true;
        }
    }
}

/// The GETs that find out what became of overdue writes. No round waits for them.
pub trait Probes {
    /// Drops from `ledger` the entries whose GETs have been answered.
    fn expire(&mut self, ledger: &mut Ledger);

    /// Starts GETs for `overdue`.
    fn start(&mut self, overdue: Vec<(Source, Write)>);
}

/// The state that one replica keeps from round to round.
pub struct Rounds<V> {
    /// A random number that tells this replica's notes from the others'.
    identity: u64,
    /// The bytes of entries that the store can take.
    capacity: usize,
    allowances: Allowances,
    turns: Turns,
    notes: u64,
    last_written: Option<Stored<V>>,
    written_at: Option<Timestamp>,
    lost_at: Option<Timestamp>,
    entries: usize,
}

impl<V> Rounds<V> {
    pub fn new(identity: u64, capacity: usize) -> Self {
        Self {
            identity,
            capacity,
            allowances: Allowances::new(format!("{identity:016x}"), capacity),
            turns: Turns::default(),
            notes: 0,
            last_written: None,
            written_at: None,
            lost_at: None,
            entries: 0,
        }
    }

    /// The number of entries that the ledger had when the last round ended.
    pub fn entries(&self) -> usize {
        self.entries
    }

    /// Admits `request` from an allowance, if one covers it. This may be called in the middle of a round.
    pub fn admit(&mut self, request: &ReservationRequest, view: UsageView, now: Timestamp) -> Option<Admitted> {
        self.allowances.admit(request, view, now)
    }

    /// Whether the replica holds allowances, and so must run a round every [`ALLOWANCE_PERIOD`].
    pub fn holds_allowances(&self) -> bool {
        !self.allowances.is_empty()
    }

    /// Makes the next round settle all allowances, and no later one take any.
    pub fn give_back_allowances(&mut self) {
        self.allowances.give_back();
    }

    /// Whether another replica has been writing just now.
    pub fn is_contended(&self, now: Timestamp) -> bool {
        is_within(self.lost_at, CONTENDED_FOR, now)
    }

    /// Starts a round. One without requests only cleans up.
    pub fn begin(&mut self, has_requests: bool, now: Timestamp) -> Next<V> {
        match self.last_written.take() {
            Some(stored) if !self.is_contended(now) => Next::Judge(Draft::new(stored, false)),
            // Cleaning up can be left to the replica that keeps winning.
            _ if (has_requests || self.holds_allowances()) && self.turns.asks() => {
                self.notes += 1;
                Next::Read(How::AskingForTurn(self.own_note()))
            }
            _ => Next::Read(How::Now),
        }
    }

    pub fn was_read(&mut self, stored: Stored<V>, now: Timestamp) -> Next<V> {
        let has_anothers_note = stored.turn.as_ref().is_some_and(|note| *note != self.own_note());
        if self.turns.must_wait(has_anothers_note, now) {
            return Next::Read(How::AfterPause);
        }
        Next::Judge(Draft::new(stored, true))
    }

    /// Judges `requests` in order. A view that keeps no usage, as after the quotas were turned off, grants all.
    pub fn judge(
        &mut self,
        mut draft: Draft<V>,
        view: Option<UsageView>,
        requests: &[ReservationRequest],
        probes: &mut impl Probes,
        now: Timestamp,
    ) -> Next<V> {
        let Some(view) = view else {
            return self.finish(&Ledger::default(), vec![Outcome::Granted; requests.len()]);
        };
        let mut ledger = draft.changed.take().unwrap_or_else(|| {
            let mut ledger = draft.stored.ledger.clone();
            probes.expire(&mut ledger);
            ledger
        });
        self.allowances.settle(&mut ledger, now);
        if let Err(behind) = ledger.catch_up(view, now) {
            draft.changed = Some(ledger);
            return Next::Reach(behind, draft);
        }
        probes.start(ledger.overdue(view, now));
        let outcomes = ledger.judge(view, requests, now, self.capacity);

        let judged = requests.iter().zip(&outcomes);
        let granted = judged.filter(|(request, outcome)| !request.dry_run && **outcome == Outcome::Granted);
        let reserved: Vec<Write> = granted.map(|(request, _)| request.change.write()).collect();
        self.allowances.take(&mut ledger, &reserved, view, now);

        let is_worth_a_write = !reserved.is_empty() || !is_within(self.written_at, CLEAN_UP_PERIOD, now);
        let Stored {
            ledger: before,
            turn,
            version,
        } = draft.stored;
        let ends_own_turn = turn.is_some_and(|note| note == self.own_note());
        let is_urgent = draft.was_reset || ends_own_turn || ledger.allowances != before.allowances;
        if is_urgent || (is_worth_a_write && ledger.entries != before.entries) {
            Next::Swap(
                Stored {
                    ledger,
                    turn: None,
                    version,
                },
                outcomes,
            )
        } else if draft.was_read {
            self.finish(&before, outcomes)
        } else {
            // Only a swap would have shown that no other replica has written since.
            Next::Read(How::Now)
        }
    }

    /// `stored` is what the swap has stored, with its new version.
    pub fn was_swapped(&mut self, stored: Stored<V>, outcomes: Vec<Outcome>, now: Timestamp) -> Next<V> {
        let answer = self.finish(&stored.ledger, outcomes);
        self.written_at = Some(now);
        self.last_written = Some(stored);
        answer
    }

    /// Another replica has written first.
    pub fn lost_swap(&mut self, now: Timestamp) {
        self.turns.lost();
        self.lost_at = Some(now);
    }

    fn finish(&mut self, stored: &Ledger, outcomes: Vec<Outcome>) -> Next<V> {
        self.entries = stored.entries.len();
        self.allowances.follow(stored);
        self.turns.finished();
        Next::Answer(outcomes)
    }

    fn own_note(&self) -> String {
        format!("{:016x}-{}", self.identity, self.notes)
    }
}
