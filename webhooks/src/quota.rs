//! Whether a write fits the quotas that cover it.
//!
//! A request is read into a [`Change`], which has *affected* workloads, each with an old and a new
//! demand. [`judge`] holds them against each quota. Growth that fits the view becomes a [`Claim`],
//! which the [`ledger`] judges again beside the other writes in flight.

mod change;
mod judge;
pub mod ledger;

pub use change::{Affected, Change, Stamp, Write};
pub use judge::{Reservations, judge};

use std::sync::Arc;

/// Growth that needs a reservation.
#[derive(Clone, Debug)]
pub struct Claim {
    /// The write that grows.
    pub change: Arc<Change>,
    /// A dry run is judged like any other claim, but reserves nothing.
    pub dry_run: bool,
}
