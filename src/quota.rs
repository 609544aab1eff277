//! GPU quotas in a cluster: the CRDs, where reservations are stored, what is published of each quota, and metering.

pub mod crd;
pub mod gates;
pub mod ledger;
pub mod meter;
mod queue;
pub mod status;
