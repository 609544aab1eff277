//! Installing admitd, and keeping it running.

pub mod chart;
mod cutover;
mod monitoring;
mod recovery;
mod rotation;
