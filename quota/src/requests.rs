//! What one Pod requests: how many GPUs, of which size, and of which models they may be.

pub mod fractional;
pub mod model;
pub(crate) mod node;
pub(crate) mod node_affinity;
pub mod placed;
pub(crate) mod pod_demand;
pub mod pod_spec;
pub mod resource_names;
pub mod settings;
