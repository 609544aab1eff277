//! GPU quotas in a cluster: the CRD, where reservations are stored, and each quota's status.

pub mod crd;
pub mod ledger;
pub mod status;
