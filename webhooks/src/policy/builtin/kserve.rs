//! KServe and Open Data Hub, with NVIDIA NIM.

pub(crate) mod charge;
pub mod connections;
pub mod hardware_profile;
pub mod inference_graph;
mod injection;
pub mod isvc_canary;
pub mod isvc_name;
pub mod nim_account;
pub mod platform;
pub(crate) mod probe;
pub mod protected_namespaces;
pub mod ray_tls;
