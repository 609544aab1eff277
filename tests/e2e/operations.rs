//! Installing admitd, and keeping it running.

pub mod chart;
mod cutover;
mod first_day;
mod monitoring;
mod recovery;
mod rotation;
