//! The commands that show figures: `quota`, `usage`, `endpoints` and `print models`. Nothing here writes to a cluster.

pub mod applied;
mod bar;
pub mod clusters;
pub mod endpoints;
pub mod html;
pub mod idle;
pub mod models;
pub mod nodes;
pub mod output;
pub mod proposal;
pub mod quota;
pub mod table;
pub mod uncounted;
pub mod usage;
