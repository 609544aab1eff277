//! What one Pod requests: how many GPUs, of which size, and of which models they may be.
//!
//! A Pod's requests are read once, when it enters the view. They turn into GPUs only against the [`hardware`] that
//! the cluster has at that time.

pub mod container;
pub mod device_class;
pub mod exporter;
pub mod fractional;
pub mod hardware;
pub mod limit_range;
pub mod model;
pub mod node;
pub(crate) mod node_affinity;
pub mod node_index;
pub(crate) mod pod_demand;
pub mod pod_spec;
pub mod product;
pub mod resource_names;
pub mod settings;
