//! What workloads cost, and what each quota's namespaces cost together.
//!
//! ```text
//! LLMKube InferenceService ──modelRef──────────▶ Model
//! KServe InferenceService ───runtime───────────▶ ServingRuntime, else ClusterServingRuntime
//! LLMInferenceService ───────baseRefs, presets─▶ LLMInferenceServiceConfig
//!        │ Workload::assess
//!        ▼
//!     Charge ──▶ Usage: a total per namespace ──▶ a total per Quota that covers it
//! ```

pub(crate) mod assessment;
mod budget;
mod charge;
mod isvc;
pub(crate) mod kinds;
pub(crate) mod kserve;
mod llmisvc;
pub mod llmkube;
mod pod;
mod quota;
mod runtime;
pub(crate) mod settings;
mod tariff;
mod usage;

pub use assessment::Demand;
pub use budget::Budget;
pub use charge::{Charge, Priority, Total};
pub use isvc::Isvc;
#[doc(hidden)]
pub use kinds::{WorkloadKind, builtin_kinds};
pub use kserve::PRIORITY_LABEL;
pub use llmisvc::{LlmConfig, LlmService};
pub use quota::{Quota, QuotaSpec, QuotaStatus};
pub use runtime::{ClusterRuntime, LocalRuntime};
#[doc(hidden)]
pub use settings::ChargeSettings;
pub use tariff::{Kind, Tariff};
pub use usage::Usage;

pub use crate::released::Workload;

/// A count from a manifest. A negative one is 0.
fn count(number: i64) -> u64 {
    number.max(0).unsigned_abs()
}
