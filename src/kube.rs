//! The Kubernetes API: calls, watches, the Lease, and the view that the watches keep.

pub mod access;
mod client;
mod collection;
mod connection;
mod discovery;
mod error;
pub mod event;
mod lease;
mod list;
pub mod live_view;
mod lookups;
pub mod permission;
mod pool;
mod reflector;
pub mod rows;
mod snapshot;
#[cfg(test)]
mod testing;
mod throttle;
mod watch;

pub use client::{Change, Cluster, MANAGER};
pub use collection::{CRDS, Collection};
pub use connection::Connection;
pub use error::{ApiError, ApiResult, decode, found, within};
pub use lease::{LEASE_NAME, LEASES, Lease};
pub use lookups::Lookups;
pub use reflector::Reflector;
pub use snapshot::snapshot;
