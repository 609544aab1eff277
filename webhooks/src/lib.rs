//! The policies of admitd, as pure functions of a request and a view. No I/O and no async.
//!
//! A module imports only from the rows above it.
//!
//! | Module | |
//! | --- | --- |
//! | [`settings`], [`view`] | Reading a part of the config file; the stored objects and the GPU usage that they add up to |
//! | `cel` | CEL as Kubernetes has it |
//! | [`policy`] | The trait, the built-in policies by guarded system, and users' rules |
//! | [`config`], [`vap`] | The config file; ValidatingAdmissionPolicies, for checks without a cluster |
//! | [`engine`] | The one evaluation path |

mod cel;
pub mod config;
pub mod engine;
pub mod policy;
pub mod settings;
pub mod vap;
pub mod view;
