//! The listeners: HTTPS for reviews, HTTP and HTTPS for probes and metrics, and HTTPS for the serving API.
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
mod peers;
pub mod registration;
mod rejection;
mod review_log;
mod scrapers;
pub mod serving_api;
mod shared;
mod shares;
pub mod tls;
pub mod tokens;

pub use self::connection::Shutdown;
pub use self::shared::Shared;
