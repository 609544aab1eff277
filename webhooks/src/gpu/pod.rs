//! The GPUs of containers and Pod templates, and how KServe lays one template over another.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Charge, Tariff};
use crate::quantity::Quantity;

/// Amounts of extended resources. Every GPU is one, and CPU and memory need not be kept.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "BTreeMap<String, Quantity>")]
struct Amounts(Vec<(String, u64)>);

impl From<BTreeMap<String, Quantity>> for Amounts {
    fn from(all: BTreeMap<String, Quantity>) -> Self {
        let extended = all.into_iter().filter(|(name, _)| name.contains('/'));
        let mut kept: Vec<_> = extended.map(|(name, amount)| (name, amount.ceiling())).collect();
        kept.shrink_to_fit();
        Self(kept)
    }
}

impl Amounts {
    fn overlay(&mut self, later: &Self) {
        self.0.retain(|(name, _)| !later.has(name));
        self.0.extend(later.0.iter().cloned());
    }

    fn has(&self, name: &str) -> bool {
        self.0.iter().any(|(own, _)| own == name)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub(super) struct Resources {
    limits: Amounts,
    requests: Amounts,
}

impl Resources {
    pub fn overlay(&mut self, later: &Self) {
        self.limits.overlay(&later.limits);
        self.requests.overlay(&later.requests);
    }

    /// For each name the limit, else the request.
    fn effective(&self) -> impl Iterator<Item = &(String, u64)> {
        self.limits.0.iter().chain(self.requests.0.iter().filter(|(name, _)| !self.limits.has(name)))
    }

    pub fn requested_gpus(&self, tariff: &Tariff) -> u64 {
        let gpus = self.requests.0.iter().filter(|(name, _)| tariff.is_gpu(name));
        gpus.fold(0, |sum, (_, count)| sum.saturating_add(*count))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Container {
    pub name: String,
    pub resources: Resources,
    pub restart_policy: Option<String>,
}

/// Lays `later` over `containers`, matching them by name.
pub(super) fn overlay(containers: &mut Vec<Container>, later: &[Container]) {
    // Containers of one list never merge with each other, even if they have no names.
    let mut unmatched: BTreeMap<String, usize> = containers.iter().map(|c| c.name.clone()).zip(0..).collect();
    for container in later {
        match unmatched.remove(&container.name).and_then(|index| containers.get_mut(index)) {
            Some(earlier) => {
                earlier.resources.overlay(&container.resources);
                earlier.restart_policy = container.restart_policy.clone().or(earlier.restart_policy.take());
            }
            None => containers.push(container.clone()),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Pod {
    pub containers: Vec<Container>,
    pub init_containers: Vec<Container>,
}

impl Pod {
    pub fn overlay(&mut self, later: &Self) {
        overlay(&mut self.containers, &later.containers);
        overlay(&mut self.init_containers, &later.init_containers);
    }

    /// As the scheduler counts: all that runs together, or the largest init container.
    pub fn charge(&self, tariff: &Tariff) -> Charge {
        let is_sidecar = |container: &&Container| container.restart_policy.as_deref() == Some("Always");
        let together = self.containers.iter().chain(self.init_containers.iter().filter(is_sidecar));
        let alone = self.init_containers.iter().filter(|container| !is_sidecar(container));
        let mut peak: BTreeMap<&str, u64> = BTreeMap::new();
        for (name, count) in together.flat_map(|container| container.resources.effective()) {
            let sum = peak.entry(name).or_default();
            *sum = sum.saturating_add(*count);
        }
        for (name, count) in alone.flat_map(|container| container.resources.effective()) {
            let largest = peak.entry(name).or_default();
            *largest = (*largest).max(*count);
        }
        peak.into_iter().map(|(name, count)| tariff.price(name, count)).sum()
    }
}
