//! GPU quotas in a cluster: the CRDs, where reservations are stored, and what is published of each quota.

pub mod crd;
pub mod ledger;
pub mod status;
