//! What a view charges for, and how.

use super::bound_pod::MeterSources;
use super::cluster_quota::ClusterQuota;
use super::gpu_quota::Quota;
use super::kind::{Role, WorkloadKind};
use super::owner::{Owner, OwnerKind};
use super::rates::Rates;
use crate::k8s::object::{DecodeError, Object};
use crate::view::{Namespace, Source};

/// How workloads are charged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChargeSettings {
    pub(crate) kinds: Vec<&'static WorkloadKind>,
    pub(crate) rates: Rates,
    pub(crate) meter_sources: Option<MeterSources>,
}

impl ChargeSettings {
    /// The kinds that count.
    pub fn kinds(&self) -> &[&'static WorkloadKind] {
        &self.kinds
    }

    /// What the meter watches. `None` unless Pods count.
    pub fn meter_sources(&self) -> Option<MeterSources> {
        self.meter_sources
    }

    /// The counted kind of this name.
    pub fn kind(&self, name: &str) -> Option<&'static WorkloadKind> {
        self.kinds.iter().copied().find(|kind| kind.name == name)
    }

    /// Whether the controller of `object` is of a counted kind.
    pub(crate) fn has_counted_owner(&self, object: &Object) -> Result<bool, DecodeError> {
        let owning = self.kinds.iter().filter(|kind| !matches!(kind.role, Role::Claim));
        let as_owner = |kind: &&WorkloadKind| OwnerKind {
            name: kind.name,
            resource: kind.source.resource,
        };
        let kinds: Vec<OwnerKind> = owning.map(as_owner).collect();
        Ok(Owner::of(object, &kinds)?.is_some())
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
