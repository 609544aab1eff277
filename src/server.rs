//! The listeners: HTTPS for reviews, plain HTTP for probes and metrics, and HTTPS for the serving API.
//! Each is an axum router behind the accept loop in `listener`.

pub mod address;
pub mod admission;
mod body;
mod buffer;
mod connection;
mod deadline;
pub mod events;
pub mod file_watch;
pub mod health;
mod heavy;
mod listener;
pub mod registration;
mod rejection;
mod review_log;
pub mod serving_api;
mod shared;
mod shares;
pub mod tls;

pub use connection::Shutdown;
pub use shared::Shared;
