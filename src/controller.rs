//! The reconcilers, in a folder for each guarded system, and the `runtime` that they all run on.
//!
//! Each is one file, whose struct is its settings, and one line in `leader::ALL`.

pub mod discovery;
pub mod kserve;
pub mod llmd;
pub mod runtime;
pub mod wandb;
