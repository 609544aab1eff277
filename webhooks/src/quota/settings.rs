//! What a view charges for, and how.

use super::gpu_quota::Quota;
use super::kind::WorkloadKind;
use super::rates::Rates;
use crate::view::{Namespace, Source};

/// How workloads are charged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChargeSettings {
    pub(crate) kinds: Vec<&'static WorkloadKind>,
    pub(crate) rates: Rates,
}

impl ChargeSettings {
    /// Everything that usage depends on.
    pub fn sources(&self) -> Vec<Source> {
        let mut sources = vec![Source::of::<Namespace>(), Source::of::<Quota>()];
        for source in self.kinds.iter().flat_map(|kind| kind.sources()) {
            if !sources.contains(&source) {
                sources.push(source);
            }
        }
        sources
    }
}
