//! What admitd tells about itself.

pub mod metrics;
pub mod summary;
pub mod traces;
