//! The admission protocol: what the API server asks, and what an answer is made of.

pub mod hook;
pub mod patch;
pub mod review;
pub mod violation;
