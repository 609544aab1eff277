//! Taking turns at the ledger, so that a replica far from the API server does not lose every swap.
//!
//! A replica that keeps losing writes a note beside the ledger, unconditionally. The others hold
//! back until its next swap takes the note away. Turns only decide who goes next: it is still the
//! compare-and-swap that keeps the quotas, so a replica that ignores them does no harm.

use jiff::{SignedDuration, Timestamp};

/// Replicas that are equally near seldom lose this often in a row.
const LOSSES_BEFORE_ASKING: u32 = 2;

/// How long a round holds back. Whoever asked may be dead, or may be losing to a replica that takes no turns.
const PATIENCE: SignedDuration = SignedDuration::from_secs(1);

/// One replica's state in taking turns.
#[derive(Debug, Default)]
pub struct Turns {
    losses: u32,
    holding_back_since: Option<Timestamp>,
}

impl Turns {
    /// A swap was lost to another replica.
    pub fn lost(&mut self) {
        self.losses += 1;
    }

    /// A round came to its end.
    pub fn finished(&mut self) {
        *self = Self::default();
    }

    /// Whether to read the ledger by writing a note. Never twice in a row: a note spoils others' swaps,
    /// so the next read must look for theirs.
    pub fn asks(&mut self) -> bool {
        let asks = self.losses >= LOSSES_BEFORE_ASKING;
        if asks {
            self.losses = 0;
        }
        asks
    }

    /// Whether to hold back, and read the ledger again.
    pub fn must_wait(&mut self, has_anothers_note: bool, now: Timestamp) -> bool {
        if !has_anothers_note {
            self.holding_back_since = None;
            return false;
        }
        let since = *self.holding_back_since.get_or_insert(now);
        let must_wait = now.duration_since(since) < PATIENCE;
        if must_wait {
            // The swap that we lost was lost to the note.
            self.losses = 0;
        }
        must_wait
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn notes_that_never_end_hold_a_round_back_for_a_second() {
        let at = |millis| Timestamp::UNIX_EPOCH + SignedDuration::from_millis(millis);
        let mut turns = Turns::default();
        assert!(turns.must_wait(true, at(0)));
        assert!(turns.must_wait(true, at(999)));
        assert!(!turns.must_wait(true, at(1000)));
        turns.finished();
        assert!(turns.must_wait(true, at(1001)));
    }

    #[test]
    fn a_replica_that_loses_after_asking_does_not_ask_again_at_once() {
        let mut turns = Turns::default();
        let asks_after_a_loss = [(); 4].map(|()| {
            turns.lost();
            turns.asks()
        });
        assert_eq!(asks_after_a_loss, [false, true, false, true]);
    }
}
