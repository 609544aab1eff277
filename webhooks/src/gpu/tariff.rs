//! The settings that turn a manifest into a charge.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::llmkube::{Model, Service};
use super::{Charge, ClusterRuntime, Isvc, LlmConfig, LlmService, LocalRuntime, Quota};
use crate::core::Namespace;
use crate::names::{Pattern, any_matches};
use crate::store::Source;

/// A kind of workload.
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

    /// Its objects.
    pub fn source(self) -> Source {
        match self {
            Self::LlmKube => Source::of::<Service>(),
            Self::Isvc => Source::of::<Isvc>(),
            Self::Llm => Source::of::<LlmService>(),
        }
    }

    /// The objects that its workloads refer to. Its own are indexed by their names.
    pub fn references(self) -> Vec<Source> {
        match self {
            Self::LlmKube => vec![Source::of::<Model>()],
            Self::Isvc => vec![Source::of::<LocalRuntime>(), Source::of::<ClusterRuntime>()],
            Self::Llm => vec![Source::of::<LlmConfig>()],
        }
    }
}

/// How workloads are charged. The `gpu-quota` policy documents the fields as its settings.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Tariff {
    pub workloads: Vec<Kind>,
    pub vram_per_device_gib: u64,
    pub gpu_resource_names: Vec<Pattern>,
    pub kserve_namespace: String,
    pub serverless_by_default: bool,
}

impl Tariff {
    /// Everything that usage depends on.
    pub fn sources(&self) -> Vec<Source> {
        let kinds = Kind::ALL.into_iter().filter(|kind| self.workloads.contains(kind));
        let charged = kinds.flat_map(|kind| [kind.source()].into_iter().chain(kind.references()));
        [Source::of::<Namespace>(), Source::of::<Quota>()].into_iter().chain(charged).collect()
    }

    pub(super) fn is_gpu(&self, resource_name: &str) -> bool {
        any_matches(&self.gpu_resource_names, resource_name)
    }

    pub(super) fn whole_devices(&self, count: u64) -> Charge {
        Charge::in_gib(count, self.vram_per_device_gib)
    }

    /// The charge for `count` of a container resource.
    pub(super) fn price(&self, resource_name: &str, count: u64) -> Charge {
        match resource_name.strip_prefix("nvidia.com/mig-") {
            _ if !self.is_gpu(resource_name) => Charge::default(),
            Some(profile) => Charge::in_gib(count, gib_before_gb(profile)),
            None => self.whole_devices(count),
        }
    }
}

/// The 20 of `3g.20gb` or `1c.3g.20gb.me`; 0 if there is none.
pub(super) fn gib_before_gb(profile: &str) -> u64 {
    let Some((before, _)) = profile.split_once("gb") else { return 0 };
    let digits = before.rsplit(|c: char| !c.is_ascii_digit()).next().unwrap_or_default();
    if digits.is_empty() { 0 } else { digits.parse().unwrap_or(u64::MAX) }
}
