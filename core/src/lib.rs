//! Kubernetes as the rest of admitd reads it. No I/O and no async.
//!
//! A module imports only from the rows above it.
//!
//! | Module | |
//! | --- | --- |
//! | [`k8s`] | Objects, selectors and quantities |
//! | [`admission`] | Reviews, hooks, violations and patches |
//! | [`store`] | Tables of stored objects, and what is missing from them |
//! | [`apis`] | The operators' names and formats |

pub mod admission;
pub mod apis;
pub mod k8s;
pub mod store;
