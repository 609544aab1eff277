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

pub use self::content::Content;
pub use self::context::{Context, Stop};
pub use self::declaration::{Declaration, Input, Output};
pub use self::derived::{Derived, LABEL};
pub use self::environment::Environment;
pub use self::item::{Item, MANAGED_LABEL, Watched};
pub use self::plan::Plan;
pub use self::reconciler::{Builtin, Reconciler};
pub use self::reference::Reference;
pub use self::unit::Unit;
pub use self::worker::run;
