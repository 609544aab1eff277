//! llm-d's Fast Model Actuation, and the InferencePools in front of it.

pub mod fma_managed_fields;
pub mod inference_server_config;
pub mod pool;
pub mod port_discovery;
