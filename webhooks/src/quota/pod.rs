//! The GPUs of containers and Pod templates, and how KServe lays one template over another.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::charge::Charge;
use super::rates::Rates;
use crate::k8s::quantity::Quantity;

/// Amounts of extended resources. Every GPU is one, and CPU and memory need not be kept.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "BTreeMap<String, Quantity>")]
pub(crate) struct Amounts(Vec<(String, u64)>);

impl From<BTreeMap<String, Quantity>> for Amounts {
    fn from(all: BTreeMap<String, Quantity>) -> Self {
        let extended = all.into_iter().filter(|(name, _)| name.contains('/'));
        let mut kept: Vec<_> = extended.map(|(name, amount)| (name, amount.ceiling())).collect();
        kept.shrink_to_fit();
        Self(kept)
    }
}

impl Amounts {
    pub fn overlay(&mut self, later: &Self) {
        self.0.retain(|(name, _)| !later.has(name));
        self.0.extend(later.0.iter().cloned());
    }

    fn has(&self, name: &str) -> bool {
        self.0.iter().any(|(own, _)| own == name)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub(crate) struct Resources {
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
        let unlimited = self.requests.0.iter().filter(|(name, _)| !self.limits.has(name));
        self.limits.0.iter().chain(unlimited)
    }

    pub fn requested_gpus(&self, rates: &Rates) -> u64 {
        let gpus = self.requests.0.iter().filter(|(name, _)| rates.is_gpu(name));
        gpus.fold(0, |sum, (_, count)| sum.saturating_add(*count))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Container {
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

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Pod {
    pub containers: Vec<Container>,
    pub init_containers: Vec<Container>,
    pub overhead: Amounts,
}

/// An amount for each resource name.
type Totals<'a> = BTreeMap<&'a str, u64>;

fn add<'a>(totals: &mut Totals<'a>, amounts: impl Iterator<Item = &'a (String, u64)>) {
    for (name, count) in amounts {
        let total = totals.entry(name).or_default();
        *total = total.saturating_add(*count);
    }
}

fn raise<'a>(totals: &mut Totals<'a>, name: &'a str, count: u64) {
    let total = totals.entry(name).or_default();
    *total = count.max(*total);
}

impl Pod {
    pub fn overlay(&mut self, later: &Self) {
        overlay(&mut self.containers, &later.containers);
        overlay(&mut self.init_containers, &later.init_containers);
        self.overhead.overlay(&later.overhead);
    }

    /// As the scheduler counts: the most that runs at any one time, and the overhead.
    pub fn charge(&self, rates: &Rates) -> Charge {
        let mut running = Totals::new();
        let mut peak = Totals::new();
        for container in &self.init_containers {
            if container.is_sidecar() {
                add(&mut running, container.resources.effective());
                continue;
            }
            for (name, count) in container.resources.effective() {
                let sidecars = running.get(name.as_str()).copied().unwrap_or(0);
                raise(&mut peak, name, count.saturating_add(sidecars));
            }
        }
        for container in &self.containers {
            add(&mut running, container.resources.effective());
        }
        for (name, count) in peak {
            raise(&mut running, name, count);
        }
        add(&mut running, self.overhead.0.iter());
        running
            .into_iter()
            .map(|(name, count)| rates.charge_for(name, count))
            .sum()
    }
}
