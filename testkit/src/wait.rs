//! Waiting for a condition.

use std::thread;
use std::time::{Duration, Instant};

/// Far longer than anything takes; only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(90);

pub(crate) const SHORTEST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_millis(400);

/// Polls until `check` gives something. The pauses grow, as polling takes CPU from what is waited for.
#[track_caller]
pub fn wait_for<T>(what: &str, check: impl FnMut() -> Option<T>) -> T {
    wait_within(PATIENCE, what, check)
}

/// The same, for what may take longer than usual.
#[track_caller]
pub fn wait_within<T>(patience: Duration, what: &str, check: impl FnMut() -> Option<T>) -> T {
    poll(what, LONGEST_PAUSE, patience, check)
}

/// Polls until `check` holds.
#[track_caller]
pub fn wait_until(what: &str, mut check: impl FnMut() -> bool) {
    wait_for(what, || check().then_some(()));
}

#[track_caller]
pub(crate) fn poll<T>(
    what: &str,
    longest_pause: Duration,
    patience: Duration,
    mut check: impl FnMut() -> Option<T>,
) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = check() {
            return found;
        }
        let waited = started.elapsed();
        assert!(waited < patience, "gave up waiting for {what}");
        let pause = waited / 8;
        thread::sleep(pause.clamp(SHORTEST_PAUSE, longest_pause));
    }
}
