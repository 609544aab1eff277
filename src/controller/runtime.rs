//! The one engine behind all reconcilers.
//!
//! A reconciler is a function from what it reads to a [`Plan`] for one [`Unit`], such as a service
//! or a namespace. The engine does the rest:
//!
//! ```text
//! watches ──▶ tracker: which units exist, and what each read last time ──▶ queue, with backoff
//!                                                                            │
//!   apply on a difference, prune, edit, Events ◀── Plan ◀── Reconciler::plan ◀┘ ⟲ Context::fetch
//! ```
//!
//! A unit runs again when something that it read changes, so no reconciler says what triggers it.

mod cache;
pub mod cleanup;
pub mod conditions;
mod content;
mod context;
mod declaration;
mod derived;
mod drift;
mod environment;
mod informer;
mod item;
mod pass;
mod plan;
mod queue;
mod reconciler;
mod recorder;
mod reference;
mod secret_watch;
mod tracker;
mod unit;
mod worker;
mod writer;

pub use content::Content;
pub use context::{Context, Stop};
pub use declaration::{Declaration, Input, Output};
pub use derived::{Derived, LABEL};
pub use environment::Environment;
pub use item::{Item, MANAGED_LABEL, Watched};
pub use plan::Plan;
pub use reconciler::{Builtin, Reconciler};
pub use reference::Reference;
pub use unit::Unit;
pub use worker::run;
