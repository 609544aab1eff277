//! Stored objects, in a table of small typed projections for each [`Source`].
//!
//! Watches and files fill the tables through the same [`Update`]s. Policies read them through a [`Reader`], which
//! knows when a missing row proves nothing.

mod departures;
mod namespace;
mod need;
mod reader;
pub mod size;
mod source;
mod table;
mod tables;

pub use self::namespace::Namespace;
pub use self::need::{Answer, Answers, Need, Undecided};
pub use self::reader::Reader;
pub use self::source::{Data, Projection, Projector, Row, Source};
pub use self::table::{Feed, Health, Table};
pub use self::tables::{Store, Update};
