//! The policies of admitd, as pure functions of a request and a view. No I/O and no async.
//!
//! Each module is a layer, and imports only from those below it:
//!
//! | | |
//! | --- | --- |
//! | [`engine`], [`config`] | The one evaluation path, and the config file that it is made from |
//! | [`policy`] | The trait, the built-in policies by guarded system, and users' rules |
//! | [`quota`] | Charges, quotas, sums and the ledger's arithmetic |
//! | [`view`] | Tables of stored objects, and what is missing from them |
//! | `admission` | Reviews, hooks, violations and patches |
//! | `apis` | The operators' names |
//! | `k8s` | Objects, selectors and quantities |

mod cel;
pub mod config;
pub mod engine;
pub mod policy;
pub mod vap;

pub mod view;
