//! llm-d's Fast Model Actuation.

pub mod port_discovery;
