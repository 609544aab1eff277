//! KServe and Open Data Hub, with NVIDIA NIM.

pub mod ca_bundle;
pub mod connection_accounts;
pub mod gateway_auth;
pub mod gateways;
pub mod keda_auth;
pub mod llm;
pub mod model_registry;
pub mod monitoring;
pub mod nim;
pub mod odh;
pub mod ray_tls;
pub mod routes;
pub mod runtimes;
pub mod serving_api;
pub mod storage_config;
