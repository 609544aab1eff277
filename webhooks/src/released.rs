//! Release 0.1's interface, on top of today's layers. admitd itself uses none of this.

mod adapters;
pub mod paths;
