//! What release 0.1 has at the path `quota`, and its description of a view.

use super::affected::AffectedWorkload;
use super::assessment::{self, Assessment};
use super::change::Change;
use super::charge::{Charge, Priority};
use super::gpu_quota::Quota;
use super::judge::Judge;
use super::reservations::Reservations;
use super::settings::ChargeSettings;
use super::standing::Proposal;
use super::terms::Terms;
use super::tree::Node;
use super::usage::Usage;
use super::view::ViewSpec;
use crate::admission::violation::Violation;
use crate::k8s::resource::Key;
use crate::view::contents::{Contents, Kind, Tariff};
use crate::view::{Reader, Undecided};

/// What a workload asks of a quota.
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

impl From<Demand> for Assessment {
    fn from(demand: Demand) -> Self {
        Self::from(assessment::Demand {
            charge: demand.charge.into(),
            priority: demand.priority,
            unbounded: demand.unbounded,
            queued: demand.queued,
            shared: demand.shared,
        })
    }
}

impl From<Assessment> for Demand {
    fn from(Assessment { demand, .. }: Assessment) -> Self {
        Self {
            charge: Charge::from(&demand.charge),
            priority: demand.priority,
            unbounded: demand.unbounded,
            queued: demand.queued,
            shared: demand.shared,
        }
    }
}

/// A workload before and after a change.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Affected {
    pub kind: Kind,
    pub name: String,
    pub old: Demand,
    pub new: Demand,
}

impl Affected {
    /// Whether its GPUs or its VRAM rise.
    pub fn grows(&self) -> bool {
        self.assessed().grows()
    }

    /// Whether no quota could object to its new demand, whatever it says.
    pub fn only_shrinks(&self) -> bool {
        self.assessed().is_harmless()
    }

    fn assessed(&self) -> AffectedWorkload {
        let Self { kind, name, old, new } = self.clone();
        AffectedWorkload::new(kind.name(), name, old.into(), new.into())
    }
}

/// Every way in which `change` breaks one of `quotas`, which cover its namespace.
pub fn judge(
    change: &Change,
    affected: &[Affected],
    quotas: &[(Key, &Quota)],
    usage: &Usage,
    reservations: &Reservations,
    read: Reader,
) -> Result<Vec<Violation>, Undecided> {
    let affected: Vec<_> = affected.iter().map(Affected::assessed).collect();
    let proposal = Proposal {
        change,
        affected: &affected,
        usage,
        reservations,
        read,
        now: usage.now(),
    };
    let node = |(key, quota): &(Key, &Quota)| {
        let mut node = Node::new(Terms::of_gpu_quota(key, &quota.spec));
        if let Some(stored) = usage.tree().node(key) {
            node.terms.fault.clone_from(&stored.terms.fault);
            node.total = stored.total.clone();
            node.held = stored.held.clone();
        }
        node
    };
    let nodes: Vec<Node> = quotas.iter().map(node).collect();
    let nodes: Vec<&Node> = nodes.iter().collect();
    Ok(Judge::new(proposal, &nodes).findings()?.violations)
}

impl From<&ChargeSettings> for Tariff {
    fn from(settings: &ChargeSettings) -> Self {
        Self {
            workloads: settings
                .kinds
                .iter()
                .filter_map(|kind| Kind::named(kind.name))
                .collect(),
            vram_per_device_gib: settings.rates.vram_per_device_gib,
            gpu_resource_names: settings.rates.gpu_resource_names.clone(),
            kserve_namespace: settings.rates.kserve_namespace.clone().unwrap_or_default(),
            serverless_by_default: settings.rates.knative_by_default,
        }
    }
}

impl From<&ViewSpec> for Contents {
    fn from(spec: &ViewSpec) -> Self {
        Self {
            sources: spec.sources.clone(),
            tariff: spec.charges.as_ref().map(Tariff::from),
        }
    }
}
