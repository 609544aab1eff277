//! What people see of the quotas. Status, metrics and the commands all read it here, and so agree.

mod applied;
mod bookings;
pub mod overview;
pub mod summary;
pub mod workloads;
