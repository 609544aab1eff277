//! How release 0.1 describes a view and its charges. Programs build and match these types, so they cannot grow.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::source::Source;
use crate::k8s::names::Pattern;

/// What a view must hold.
#[derive(Clone, Debug, Default)]
pub struct Contents {
    /// Its tables.
    pub sources: Vec<Source>,
    /// How to charge workloads, if GPU usage is wanted.
    pub tariff: Option<Tariff>,
}

/// The three kinds of workload that release 0.1, and so ledger format 1, has names for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
#[allow(missing_docs)]
pub enum Kind {
    #[serde(rename = "inferenceservices.inference.llmkube.dev")]
    LlmKube,
    #[serde(rename = "inferenceservices.serving.kserve.io")]
    Isvc,
    #[serde(rename = "llminferenceservices.serving.kserve.io")]
    Llm,
}

impl Kind {
    /// Every kind.
    pub const ALL: [Self; 3] = [Self::LlmKube, Self::Isvc, Self::Llm];

    /// Its resource, as `plural.group`.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::LlmKube => "inferenceservices.inference.llmkube.dev",
            Self::Isvc => "inferenceservices.serving.kserve.io",
            Self::Llm => "llminferenceservices.serving.kserve.io",
        }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }
}

/// The settings of `gpu-quota` that release 0.1 has. Later ones take their defaults.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Tariff {
    pub workloads: Vec<Kind>,
    pub vram_per_device_gib: u64,
    pub gpu_resource_names: Vec<Pattern>,
    /// Empty leaves it to the cluster.
    pub kserve_namespace: String,
    pub serverless_by_default: bool,
}
