//! What KServe's services cost.
//!
//! ```text
//! InferenceService ─────runtime───────────▶ ServingRuntime, else ClusterServingRuntime
//! LLMInferenceService ──baseRefs, presets─▶ LLMInferenceServiceConfig
//! ```

pub mod common;
pub(crate) mod isvc;
pub(crate) mod llmisvc;
mod runtime;
