//! Weights & Biases.

pub mod ingress;
mod install;
pub mod services;
