//! The commands that judge objects without storing them: `check`, `audit` and `test`.

pub mod audit;
pub mod cases;
pub mod changed;
pub mod dry_run;
pub mod input;
mod kubectl;
mod missing_references;
pub mod offline;
mod quota_changes;
pub mod recorded;
mod remarks;
pub mod report;
mod unknown_labels;
