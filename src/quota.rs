//! GPU quotas in a cluster: where reservations are stored, what is published of each quota, and metering.

pub mod activity;
pub mod gates;
pub mod ledger;
pub mod meter;
pub mod preemption;
mod queue;
pub mod status;
mod target;
