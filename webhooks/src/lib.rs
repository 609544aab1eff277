//! The policies of admitd, as pure functions of a request and a view. No I/O and no async.
//!
//! ```text
//! config::Config ──▶ engine::Engine ──▶ Engine::evaluate(route, request, view) ──▶ verdict::Verdict
//!                         │                                             ▲
//!                         ├──▶ registration entries                     │
//!                         └──▶ view::Contents ──▶ watches or files ──▶ view::View
//! ```
//!
//! Modules import in one direction: the small types (`resource`, `object`, `selector`, …), then
//! `store`, `gpu`, `view`, `quota` and `policy`, then `policies` and `rule`, then `config` and `engine`.

#![warn(missing_docs)]

mod answer;
pub mod config;
mod context;
pub mod core;
pub mod engine;
pub mod fma;
pub mod gpu;
pub mod hook;
pub mod json;
pub mod kserve;
pub mod names;
pub mod object;
pub mod patch;
pub mod policies;
pub mod policy;
pub mod quantity;
pub mod quota;
mod released;
pub mod resource;
pub mod review;
pub mod rule;
pub mod selector;
pub mod settings;
pub mod store;
pub mod text;
pub mod verdict;
pub mod view;
pub mod violation;
