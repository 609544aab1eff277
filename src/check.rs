//! Judging objects without an API server in front: reading manifests, offline runs, and reports.

pub mod manifest;
pub mod offline;
pub mod report;
