//! What KServe's services cost.
//!
//! ```text
//! InferenceService ─────runtime───────────▶ ServingRuntime, else ClusterServingRuntime
//! LLMInferenceService ──baseRefs, presets─▶ LLMInferenceServiceConfig
//! ```

pub(crate) mod common;
pub(crate) mod isvc;
pub(crate) mod llmisvc;
pub(crate) mod runtime;
