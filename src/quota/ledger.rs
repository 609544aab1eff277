//! Reserving GPUs in the ledger that all replicas share.
//!
//! ```text
//! reviews ──claims──▶ LedgerClient ──▶ LedgerWriter ──read, swap──▶ the ConfigMap
//!                                           ▲
//!                                        Prober: GETs for overdue entries, off the path of any claim
//! ```

mod client;
mod prober;
mod store;
mod writer;

pub use client::LedgerClient;
pub use store::{NAME, read};
pub use writer::LedgerWriter;
