//! What one object declares, such as a Deployment of 4 replicas with 2 GPUs each.
//!
//! A *top-level workload* has no controller of a counted kind, and is the one that is charged. An *owned workload*,
//! such as that Deployment's ReplicaSet, only stands between it and its Pods.

pub mod about;
pub mod demand;
pub mod kind;
pub mod kinds;
pub mod owner_reference;
pub mod owners;
pub mod pod_sets;
pub mod preemptible;
pub mod registry;
pub mod switch;
