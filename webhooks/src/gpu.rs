//! What workloads cost, and what each quota's namespaces cost together.
//!
//! ```text
//! LLMKube InferenceService ──modelRef──▶ Model
//! KServe InferenceService ───runtime───▶ ServingRuntime, else ClusterServingRuntime
//! LLMInferenceService ───────baseRefs──▶ LLMInferenceServiceConfig
//!        │ Workload::demand
//!        ▼
//!     Charge ──▶ Usage: a total per namespace ──▶ a total per Quota that covers it
//! ```

mod budget;
mod charge;
mod isvc;
mod llmisvc;
pub mod llmkube;
mod pod;
mod quota;
mod runtime;
mod tariff;
mod usage;

pub use budget::Budget;
pub use charge::{Charge, Priority, Total};
pub use isvc::Isvc;
pub use llmisvc::{LlmConfig, LlmService};
pub use quota::{Quota, QuotaSpec, QuotaStatus};
pub use runtime::{ClusterRuntime, LocalRuntime};
pub use tariff::{Kind, Tariff};
pub use usage::Usage;
pub(crate) use usage::dependents;

use crate::kserve::{QUEUE_LABEL, STOP};
use crate::object::Meta;
use crate::store::{Projection, Reader, Undecided};

/// The label that gives a KServe workload its priority.
pub const PRIORITY_LABEL: &str = "admitd.dev/priority";

/// Something that runs on GPUs.
pub trait Workload: Projection + PartialEq {
    /// Its kind.
    const KIND: Kind;

    /// What it asks for in `namespace`, given the objects that it refers to.
    fn demand(&self, namespace: &str, tariff: &Tariff, read: Reader) -> Result<Demand, Undecided>;
}

/// All that a quota looks at in a workload.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Demand {
    /// What it costs at its largest.
    pub charge: Charge,
    /// How important it is.
    pub priority: Priority,
    /// Its components that have GPUs and no upper bound on their replicas.
    pub unbounded: Vec<&'static str>,
    /// Whether it is in a Kueue queue.
    pub queued: bool,
    /// Whether it takes seats on shared GPUs.
    pub shared: bool,
}

/// What the metadata of both KServe kinds says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Marks {
    priority: Priority,
    queued: bool,
    stopped: bool,
}

impl Marks {
    fn of(meta: &Meta) -> Self {
        Self {
            priority: meta.label(PRIORITY_LABEL).and_then(Priority::named).unwrap_or_default(),
            queued: meta.label(QUEUE_LABEL).is_some(),
            stopped: meta.annotation(STOP).is_some_and(Self::stops),
        }
    }

    fn stops(value: &str) -> bool {
        value.eq_ignore_ascii_case("true")
    }

    fn demand(self, charge: Charge) -> Demand {
        Demand { charge, priority: self.priority, queued: self.queued, ..Demand::default() }
    }
}

/// A count from a manifest. A negative one is 0.
fn count(number: i64) -> u64 {
    number.max(0).unsigned_abs()
}
