//! The names and formats of the operators that both policies and reconcilers need.

pub mod kserve;
pub mod llmd;
pub mod platform;
