//! GPU quotas: what workloads cost, whether a write fits, and what was used. No I/O and no async.
//!
//! A module imports only from the rows above it.
//!
//! | Module | |
//! | --- | --- |
//! | [`amount`], [`priority`] | GPUs by count, memory and model; how important a workload is |
//! | [`api`] | The stored objects, a file for each CRD |
//! | [`requests`] | What one Pod requests |
//! | [`workload`] | What one object declares, and the kinds that count |
//! | [`tree`] | The quotas, their hierarchy, and what is left under each |
//! | [`usage`] | The sums, kept up to date from events |
//! | [`admit`] | Whether a write fits |
//! | [`ledger`], [`preemption`] | Reservations for the writes in flight; which preemptible work stops and starts |
//! | [`meter`] | GPU-hours |
//! | [`activity`] | Whether GPUs are busy or idle |
//! | [`report`] | What status, metrics and the commands show |

pub mod activity;
pub mod admit;
pub mod amount;
pub mod api;
pub mod ledger;
pub mod meter;
pub mod preemption;
pub mod priority;
pub mod report;
pub mod requests;
pub mod tree;
pub mod usage;
pub mod workload;
