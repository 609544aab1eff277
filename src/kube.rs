//! The Kubernetes API: calls, watches, the Lease, and the view that the watches keep.

mod client;
mod collection;
mod connection;
mod error;
mod lease;
mod list;
pub mod live_view;
pub mod permission;
mod reflector;
#[cfg(test)]
mod testing;

pub use client::{Change, Cluster, MANAGER};
pub use collection::{CRDS, Collection};
pub use connection::Connection;
pub use error::{ApiError, ApiResult, decode, found};
pub use lease::{LEASE_NAME, LEASES, Lease};
pub use list::Page;
pub use reflector::Reflector;
