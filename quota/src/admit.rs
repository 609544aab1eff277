//! Whether a write fits the quotas over its namespace.
//!
//! ```text
//! a request ──▶ change ──▶ affected workloads ──▶ projected usage ──▶ checks ──▶ denials and warnings
//! ```

pub mod affected;
pub mod change;
pub mod checks;
pub mod projected;
mod replacement;
mod spare;
pub mod waiting;
