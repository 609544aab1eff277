//! What the model-serving API answers to the Open Data Hub console. It keeps nothing: each request
//! is answered from the API server.

pub mod error;
pub mod gateways;
pub mod samples;
