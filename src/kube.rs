//! The Kubernetes API: calls, watches and the Lease.

pub mod access;
mod client;
mod collection;
mod connection;
mod discovery;
mod error;
pub mod event;
mod lease;
mod list;
pub mod permission;
mod pool;
mod reflector;
pub mod rows;
#[cfg(test)]
pub mod testing;
mod throttle;
mod watch;

pub use self::client::{Change, Cluster, MANAGER};
pub use self::collection::{CRDS, Collection};
pub use self::connection::Connection;
pub use self::error::{ApiError, ApiResult, decode, found, within};
pub use self::lease::{LEASE_NAME, LEASES, Lease};
pub(crate) use self::list::PAGE_SIZE;
pub use self::reflector::Reflector;
