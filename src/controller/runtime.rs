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

pub mod conditions;
mod cache;
mod context;
mod declaration;
mod derived;
mod drift;
mod item;
mod pass;
mod plan;
mod tracker;
mod worker;
mod writer;

use std::fmt;

pub use context::{Content, Context, Stop};
pub use declaration::{Declaration, Input, Output};
pub use derived::{Derived, LABEL};
pub use item::{Item, Watched};
pub use plan::{Plan, Reference};
pub use worker::{Environment, run};

/// Says what should exist. Its `Debug` form stands for its settings: when that changes, it restarts.
pub trait Reconciler: fmt::Debug + Send + Sync + 'static {
    /// What it watches and writes. Its watches and its RBAC are derived from this.
    fn declare(&self) -> Declaration;

    /// Plans one unit. Whatever the unit made before, and does not plan now, is deleted; unless
    /// this fails, in which case nothing is written.
    fn plan(&self, unit: &Unit, cx: &Context, plan: &mut Plan) -> Result<(), Stop>;
}

/// What one pass looks after.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Unit {
    /// Tells apart the sorts of unit in a reconciler that has several.
    pub part: &'static str,
    pub namespace: String,
    pub name: String,
}

impl Unit {
    pub fn object(namespace: &str, name: &str) -> Self {
        Self {
            part: "",
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    pub fn namespace(namespace: &str) -> Self {
        Self::object(namespace, "")
    }

    pub fn in_part(self, part: &'static str) -> Self {
        Self { part, ..self }
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = [self.part, &self.namespace, &self.name];
        f.write_str(
            &words
                .into_iter()
                .filter(|word| !word.is_empty())
                .collect::<Vec<_>>()
                .join("/"),
        )
    }
}
