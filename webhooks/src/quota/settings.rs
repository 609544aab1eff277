//! What a view charges for, and how.

use super::cluster_quota::ClusterQuota;
use super::gpu_quota::Quota;
use super::kind::{Role, WorkloadKind};
use super::rates::Rates;
use crate::k8s::object::Meta;
use crate::view::{Namespace, Source};

/// How workloads are charged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChargeSettings {
    pub(crate) kinds: Vec<&'static WorkloadKind>,
    pub(crate) rates: Rates,
    /// The Nodes, by their models. Only where Pods count.
    pub(crate) nodes: Option<Source>,
}

impl ChargeSettings {
    /// The kinds that count.
    pub fn kinds(&self) -> &[&'static WorkloadKind] {
        &self.kinds
    }

    /// Whether Pods, and with them ResourceClaims, are among the counted kinds.
    pub fn counts_pods(&self) -> bool {
        self.rates.counts_pods
    }

    /// The counted kind of this name.
    pub fn kind(&self, name: &str) -> Option<&'static WorkloadKind> {
        self.kinds.iter().copied().find(|kind| kind.name == name)
    }

    /// Whether the controller of an object is of a counted kind.
    pub(crate) fn has_counted_owner(&self, meta: &Meta) -> bool {
        let mut owning = self.kinds.iter().filter(|kind| !matches!(kind.role, Role::Claim));
        meta.controller()
            .is_some_and(|owner| owning.any(|kind| owner.is_a(kind.source.resource)))
    }

    /// Everything that usage depends on.
    pub fn sources(&self) -> Vec<Source> {
        let mut sources = vec![
            Source::of::<Namespace>(),
            Source::of::<Quota>(),
            Source::of::<ClusterQuota>(),
        ];
        for source in self.kinds.iter().flat_map(|kind| kind.sources()) {
            if !sources.contains(&source) {
                sources.push(source);
            }
        }
        sources
    }
}
