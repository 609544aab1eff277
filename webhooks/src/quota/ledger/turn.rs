//! Taking turns at the ledger, so that a replica far from the API server does not lose every swap.
//!
//! A replica that keeps losing writes a note beside the ledger, unconditionally. The others hold
//! back until its next swap takes the note away. Turns only decide who goes next: it is still the
//! compare-and-swap that keeps the quotas, so a replica that ignores them does no harm.

use jiff::{SignedDuration, Timestamp};

/// Replicas that are equally near seldom lose this often in a row.
const LOSSES_BEFORE_ASKING: u32 = 2;

/// After this long, the replica that asked is taken for dead.
const PATIENCE: SignedDuration = SignedDuration::from_secs(1);

/// One replica's side of it.
#[derive(Debug, Default)]
pub struct Turns {
    losses: u32,
    /// Another replica's note, and when we first saw it.
    seen: Option<(String, Timestamp)>,
}

impl Turns {
    /// A swap was lost to another replica.
    pub fn lost(&mut self) {
        self.losses += 1;
    }

    /// A round came to its end.
    pub fn finished(&mut self) {
        self.losses = 0;
    }

    /// Whether to read the ledger by writing a note.
    pub fn should_ask(&self) -> bool {
        self.losses >= LOSSES_BEFORE_ASKING
    }

    /// Whether to hold back for another replica's `note`, and read the ledger again.
    pub fn must_wait(&mut self, note: Option<&str>, now: Timestamp) -> bool {
        let Some(note) = note else { return false };
        let since = match &self.seen {
            Some((seen, since)) if seen == note => *since,
            _ => now,
        };
        self.seen = Some((note.into(), since));
        let must_wait = now.duration_since(since) < PATIENCE;
        if must_wait {
            // Asking now would spoil the other's swap.
            self.losses = 0;
        }
        must_wait
    }
}
