//! What the commands beside `serve` work out from manifests or from a snapshot of a cluster, and
//! their reports. Nothing here writes to a cluster.

pub mod audit;
mod bar;
pub mod cases;
pub mod changed;
mod defaults;
pub mod dry_run;
pub mod endpoints;
pub mod gpu_hours;
mod identity;
pub mod input;
mod kubectl;
pub mod manifest;
pub mod models;
pub mod offline;
pub mod output;
pub mod quota_usage;
pub mod recorded;
mod remarks;
pub mod report;
mod table;
pub mod uncounted;
