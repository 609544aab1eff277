//! What the loops of one expression may take.

use std::time::{Duration, Instant};

/// The API server's limit on an expression's cost comes to about as many simple turns.
pub(super) const MAX_TURNS: u32 = 100_000;
pub(super) const MAX_TIME: Duration = Duration::from_secs(1);
/// After so long, other threads get the core. The scheduler would leave it to a slow rule for milliseconds.
const SLICE: Duration = Duration::from_micros(100);
/// An expression that has taken longer is slow.
const USUAL_TIME: Duration = Duration::from_millis(1);

pub(super) struct Budget {
    may_sleep: bool,
    turns: u32,
    /// Of the slices that are over. The time between them is others'.
    time: Duration,
    slice_start: Option<Instant>,
}

impl Budget {
    pub fn new(may_sleep: bool) -> Self {
        Self {
            may_sleep,
            turns: 0,
            time: Duration::ZERO,
            slice_start: None,
        }
    }

    /// Whether a loop may go on.
    pub fn take_turn(&mut self) -> bool {
        self.turns = self.turns.saturating_add(1);
        let in_slice = self.slice_start.get_or_insert_with(Instant::now).elapsed();
        if in_slice > SLICE {
            self.time += in_slice;
            self.give_way();
            self.slice_start = Some(Instant::now());
        }
        !self.has_run_out()
    }

    /// Yielding helps only the threads that wait for this core. Sleeping frees it for those of other cores too.
    fn give_way(&self) {
        if self.may_sleep && self.time > USUAL_TIME {
            std::thread::sleep(SLICE);
        } else {
            std::thread::yield_now();
        }
    }

    pub fn has_run_out(&self) -> bool {
        self.turns > MAX_TURNS || self.time > MAX_TIME
    }
}
