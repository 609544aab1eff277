//! The extended resources of a container, and how an operator lays one container over another.

use std::collections::BTreeMap;

use admitd_core::k8s::quantity::Quantity;
use serde::Deserialize;

use super::hardware::Hardware;

/// Amounts of extended resources, by name. Every GPU is one, and CPU and memory need not be kept.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "BTreeMap<String, Quantity>")]
pub struct ResourceList(Vec<(String, u64)>);

impl TryFrom<BTreeMap<String, Quantity>> for ResourceList {
    type Error = String;

    fn try_from(all: BTreeMap<String, Quantity>) -> Result<Self, String> {
        let mut kept = Vec::new();
        for (name, amount) in all.into_iter().filter(|(name, _)| name.contains('/')) {
            // A placeholder such as `${GPUS}` may come to be any number, so it must not count as 0.
            if amount.nanos().is_none() {
                return Err(format!("the amount of {name} is no quantity; write a number such as 1"));
            }
            kept.push((name, amount.ceiling()));
        }
        kept.shrink_to_fit();
        Ok(Self(kept))
    }
}

impl ResourceList {
    pub fn overlay(&mut self, later: &Self) {
        self.0.retain(|(name, _)| later.get(name).is_none());
        self.0.extend(later.0.iter().cloned());
        self.0.sort();
    }

    pub fn get(&self, name: &str) -> Option<u64> {
        let index = self.0.binary_search_by(|(own, _)| own.as_str().cmp(name)).ok()?;
        Some(self.0[index].1)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        self.0.iter().map(|(name, amount)| (name.as_str(), *amount))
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
    pub fn effective(&self) -> ResourceList {
        let mut effective = self.requests.clone();
        effective.overlay(&self.limits);
        effective
    }

    /// The first of the resources that is a GPU.
    pub fn gpu_resource(&self, hardware: Hardware) -> Option<&str> {
        let mut names = self.limits.iter().chain(self.requests.iter()).map(|(name, _)| name);
        names.find(|name| hardware.is_gpu(name))
    }

    pub fn requested_gpus(&self, hardware: Hardware) -> u64 {
        let gpus = self.requests.iter().filter(|(name, _)| hardware.is_gpu(name));
        gpus.fold(0, |sum, (_, count)| sum.saturating_add(count))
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
    pub(crate) fn is_sidecar(&self) -> bool {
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
