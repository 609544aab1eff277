//! Weights & Biases.

pub mod wandb_networking;
