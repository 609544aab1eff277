//! Whether a write fits the quotas that cover it.
//!
//! A request is read into a [`Change`], which has *affected* workloads, each assessed before and
//! after. The judge holds them against each quota. Growth that fits the view becomes a [`Claim`],
//! which the [`ledger`] judges again beside the other writes in flight.

pub(crate) mod affected;
pub(crate) mod change;
pub(crate) mod deletion;
pub(crate) mod judge;
pub mod ledger;
mod reservations;

pub use change::{Change, Stamp, Write};
pub use reservations::Reservations;

pub use crate::released::{Affected, judge};

use std::sync::Arc;

/// Growth that needs a reservation.
#[derive(Clone, Debug)]
pub struct Claim {
    /// The write that grows.
    pub change: Arc<Change>,
    /// A dry run is judged like any other claim, but reserves nothing.
    pub dry_run: bool,
}
