//! Kubernetes objects as JSON text, and the formats of their fields.

pub mod core;
pub mod decode;
pub mod json;
mod meta;
pub mod names;
pub mod object;
pub mod quantity;
pub mod quota_id;
pub mod resource;
pub mod selector;
pub mod text;
pub mod weight;
pub mod well_known;
