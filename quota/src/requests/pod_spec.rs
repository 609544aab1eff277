//! The GPUs of containers and Pod templates, and how KServe lays one template over another.

use std::collections::BTreeMap;

use admitd_core::k8s::quantity::Quantity;
use serde::Deserialize;

use super::fractional;
use super::model::Eligible;
use super::node_affinity::{Affinity, NodeSelector};
use super::placed::Placed;
use super::settings::GpuSettings;
use crate::amount::Amount;

/// Amounts of extended resources. Every GPU is one, and CPU and memory need not be kept.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "BTreeMap<String, Quantity>")]
pub struct ResourceList(Vec<(String, u64)>);

impl From<BTreeMap<String, Quantity>> for ResourceList {
    fn from(all: BTreeMap<String, Quantity>) -> Self {
        let extended = all.into_iter().filter(|(name, _)| name.contains('/'));
        let mut kept: Vec<_> = extended.map(|(name, amount)| (name, amount.ceiling())).collect();
        kept.shrink_to_fit();
        Self(kept)
    }
}

impl ResourceList {
    pub fn overlay(&mut self, later: &Self) {
        self.0.retain(|(name, _)| !later.has(name));
        self.0.extend(later.0.iter().cloned());
    }

    fn has(&self, name: &str) -> bool {
        self.0.iter().any(|(own, _)| own == name)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Resources {
    limits: ResourceList,
    requests: ResourceList,
}

impl Resources {
    pub fn overlay(&mut self, later: &Self) {
        self.limits.overlay(&later.limits);
        self.requests.overlay(&later.requests);
    }

    /// The limit of each resource, else its request.
    fn effective(&self) -> impl Iterator<Item = &(String, u64)> {
        let unlimited = self.requests.0.iter().filter(|(name, _)| !self.limits.has(name));
        self.limits.0.iter().chain(unlimited)
    }

    /// The charge for each resource name that is a GPU.
    pub fn charges<'a>(&'a self, placed: Placed) -> Charges<'a> {
        let mut charges = charges_of(self.effective(), placed);
        let amount = |name: &str| self.effective().find(|(own, _)| own == name).map(|(_, amount)| *amount);
        charges.extend(fractional::of_container(amount, placed));
        charges
    }

    /// The first of its resources that is a GPU.
    pub fn gpu_resource(&self, gpu_settings: &GpuSettings) -> Option<&str> {
        let mut names = self.effective().map(|(name, _)| name.as_str());
        names.find(|name| gpu_settings.is_gpu(name))
    }

    pub fn requested_gpus(&self, gpu_settings: &GpuSettings) -> u64 {
        let gpus = self.requests.0.iter().filter(|(name, _)| gpu_settings.is_gpu(name));
        gpus.fold(0, |sum, (_, count)| sum.saturating_add(*count))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: String,
    pub resources: Resources,
    pub restart_policy: Option<String>,
}

impl Container {
    fn is_sidecar(&self) -> bool {
        self.restart_policy.as_deref() == Some("Always")
    }
}

/// Lays `later` over `containers`, matching them by name. New ones go first, as in a strategic merge.
pub(crate) fn overlay(containers: &mut Vec<Container>, later: &[Container]) {
    // Containers of one list never merge with each other, even if they have no names.
    let mut unmatched: BTreeMap<String, usize> = containers.iter().map(|c| c.name.clone()).zip(0..).collect();
    let mut added = Vec::new();
    for container in later {
        match unmatched
            .remove(&container.name)
            .and_then(|index| containers.get_mut(index))
        {
            Some(earlier) => {
                earlier.resources.overlay(&container.resources);
                earlier.restart_policy = container.restart_policy.clone().or(earlier.restart_policy.take());
            }
            None => added.push(container.clone()),
        }
    }
    containers.splice(..0, added);
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    pub containers: Vec<Container>,
    pub init_containers: Vec<Container>,
    pub overhead: ResourceList,
    pub node_selector: NodeSelector,
    pub affinity: Affinity,
    pub resource_claims: Vec<PodClaim>,
}

/// An entry of a Pod's `spec.resourceClaims`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodClaim {
    pub name: String,
    pub resource_claim_name: Option<Box<str>>,
    pub resource_claim_template_name: Option<Box<str>>,
}

/// A charge for each resource name.
type Charges<'a> = BTreeMap<&'a str, Amount>;

fn charges_of<'a>(amounts: impl Iterator<Item = &'a (String, u64)>, placed: Placed) -> Charges<'a> {
    let charges = amounts.map(|(name, count)| (name.as_str(), placed.charge_for(name, *count)));
    charges.filter(|(_, charge)| charge.gpus() > 0).collect()
}

fn add<'a>(totals: &mut Charges<'a>, charges: Charges<'a>) {
    for (name, charge) in charges {
        *totals.entry(name).or_default() += charge;
    }
}

fn raise<'a>(totals: &mut Charges<'a>, name: &'a str, charge: Amount) {
    let total = totals.entry(name).or_default();
    *total = total.at_least(charge);
}

impl PodSpec {
    pub fn overlay(&mut self, later: &Self) {
        overlay(&mut self.containers, &later.containers);
        overlay(&mut self.init_containers, &later.init_containers);
        self.overhead.overlay(&later.overhead);
        self.node_selector.overlay(&later.node_selector);
        self.affinity.overlay(&later.affinity);
    }

    pub fn eligible(&self, gpu_settings: &GpuSettings) -> Eligible {
        gpu_settings.eligible(&self.node_selector, &self.affinity)
    }

    /// The Pod's GPUs as the scheduler counts them: the most that runs at any one time, and the overhead.
    pub fn charge(&self, gpu_settings: &GpuSettings) -> Amount {
        let placed = gpu_settings.on(self.eligible(gpu_settings));
        let mut running = Charges::new();
        let mut peak = Charges::new();
        for container in &self.init_containers {
            if container.is_sidecar() {
                add(&mut running, container.resources.charges(placed));
                continue;
            }
            for (name, charge) in container.resources.charges(placed) {
                let sidecars = running.get(name).unwrap_or(Amount::NONE);
                raise(&mut peak, name, charge + sidecars);
            }
        }
        for container in &self.containers {
            add(&mut running, container.resources.charges(placed));
        }
        for (name, charge) in peak {
            raise(&mut running, name, charge);
        }
        add(&mut running, charges_of(self.overhead.0.iter(), placed));
        running.into_values().sum()
    }
}
