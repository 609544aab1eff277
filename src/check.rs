//! What the commands beside `serve` work out from manifests or from a snapshot of a cluster, and
//! their reports. Nothing here writes to a cluster.

pub mod audit;
pub mod cases;
pub mod changed;
pub mod dry_run;
pub mod input;
mod kubectl;
pub mod offline;
pub mod recorded;
mod remarks;
pub mod report;
