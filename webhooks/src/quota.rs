//! What workloads cost, and whether a write fits the quotas that cover it.
//!
//! ```text
//! a stored workload ──assess──▶ what it declares ─┐
//! a live Pod or claim ──owners──▶ Holding ────────┴─▶ Usage: used and running, in a tree of quotas
//!                                                        │
//! a request ──▶ Change ──▶ affected workloads ──▶ judge ◀┘ ──▶ Claim ──▶ ledger
//! ```
//!
//! Growth that fits the view becomes a [`Claim`], which the [`ledger`] judges again beside the
//! other writes in flight. The `meter` counts for how long Pods held their GPUs.

pub(crate) mod affected;
pub mod amount;
mod ancestry;
pub mod applied;
pub(crate) mod assessment;
mod bound_pod;
pub mod budget;
pub mod calendar;

pub(crate) mod change;
pub mod charge;
pub(crate) mod claim;
pub mod cluster_quota;
pub(crate) mod declared;

pub mod gpu_quota;
mod holding;
pub(crate) mod interval;
pub(crate) mod judge;
pub mod kind;
pub(crate) mod layout;
pub mod ledger;
pub(crate) mod live_pod;
pub mod meter;
pub mod model;
mod node;
pub(crate) mod owner;
pub(crate) mod placed;
pub mod resource_names;

pub(crate) mod placement;
pub(crate) mod pod;
pub(crate) mod rates;
pub mod report;
mod reservations;

mod scopes;
pub mod settings;
pub(crate) mod share;
pub mod spend;
pub(crate) mod standing;
pub(crate) mod sums;
pub(crate) mod template;
pub mod terms;
pub(crate) mod tree;
pub mod usage;

pub use change::{Change, Stamp, Write};

pub use reservations::Reservations;

pub use ledger::Claim;
