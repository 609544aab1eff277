//! Reserving GPUs in the ledger that all replicas share.
//!
//! ```text
//! reviews ──────────▶ LedgerClient ──▶ LedgerWriter ──read, swap──▶ the ConfigMap
//!                                           ▲
//!                                        Prober: GETs for overdue entries, off the path of any request
//! ```
//!
//! A review that one of the replica's allowances covers gets its answer from the client, and never reaches the writer.

mod client;
mod prober;
mod store;
mod writer;

pub use self::client::LedgerClient;
pub use self::store::{NAME, read};
pub use self::writer::LedgerWriter;
