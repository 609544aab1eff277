//! Installing admitd, and keeping it running.

pub mod chart;
mod monitoring;
mod recovery;
mod rotation;
