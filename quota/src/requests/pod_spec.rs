//! The devices that the containers of a Pod ask for together.

use std::collections::BTreeMap;

use admitd_core::k8s::object::Unread;
use serde::Deserialize;

use super::container::{Container, ResourceList, overlay};
use super::fractional::Fractions;
use super::hardware::{Hardware, Placed};
use super::model::Eligible;
use super::node_affinity::{Affinity, NodeSelector, Placement};
use super::resource_names::{USUAL_RESOURCE, is_size};
use super::settings::GpuSettings;
use crate::amount::Amount;

/// The most resources that are kept of one Pod. No Node offers more kinds of GPU.
const MAX_RESOURCES: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    pub containers: Vec<Container>,
    pub init_containers: Vec<Container>,
    pub overhead: ResourceList,
    pub node_selector: NodeSelector,
    pub affinity: Affinity,
    pub resource_claims: Vec<PodClaim>,
    /// The PodGroup of the Pod, which may share its claims with the group's other Pods.
    pub scheduling_group: Option<Unread>,
}

/// An entry of a Pod's `spec.resourceClaims`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodClaim {
    pub name: String,
    pub resource_claim_name: Option<Box<str>>,
    pub resource_claim_template_name: Option<Box<str>>,
}

impl PodSpec {
    pub fn overlay(&mut self, later: &Self) {
        overlay(&mut self.containers, &later.containers);
        overlay(&mut self.init_containers, &later.init_containers);
        self.overhead.overlay(&later.overhead);
        self.node_selector.overlay(&later.node_selector);
        self.affinity.overlay(&later.affinity);
    }

    pub fn placement(&self) -> Placement {
        Placement::new(&self.node_selector, &self.affinity)
    }

    pub fn eligible(&self, hardware: Hardware) -> Eligible {
        hardware.eligible(&self.placement())
    }

    /// The GPUs of the containers, before the Pod is bound.
    pub fn charge(&self, hardware: Hardware) -> Amount {
        self.requests(hardware.settings)
            .charge(hardware.on(self.eligible(hardware)))
    }

    /// The Pod's devices as the scheduler counts them: the most that runs at any one time, and the overhead.
    pub fn requests(&self, settings: &GpuSettings) -> Requests {
        let mut all: BTreeMap<Box<str>, Request> = BTreeMap::new();
        let init_containers = self
            .init_containers
            .iter()
            .map(|container| (container, container.is_sidecar()));
        for (container, keeps_running) in
            init_containers.chain(self.containers.iter().map(|container| (container, true)))
        {
            for (name, devices) in Devices::of(&container.resources.effective(), settings) {
                let request = all.entry(name).or_default();
                if keeps_running {
                    request.running = request.running.plus(devices);
                } else {
                    request.starting = request.starting.at_least(request.running.plus(devices));
                }
            }
        }
        for (name, devices) in Devices::of(&self.overhead, settings) {
            let request = all.entry(name).or_default();
            request.running = request.running.plus(devices);
            request.starting = request.starting.plus(devices);
        }
        Requests::bounded(all.into_iter().collect(), settings)
    }
}

/// The extended resources of one Pod. Some may be no GPUs: a DeviceClass can make one into a GPU at any time.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Requests(Box<[(Box<str>, Request)]>);

/// The devices of one resource in the two phases of a Pod.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Request {
    /// The most while an init container runs.
    starting: Devices,
    running: Devices,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Devices {
    whole: u64,
    fractions: Fractions,
}

impl Requests {
    /// A tenant can list any number of resources. The GPUs among the surplus ones count as whole NVIDIA GPUs.
    fn bounded(mut all: Vec<(Box<str>, Request)>, settings: &GpuSettings) -> Self {
        if all.len() > MAX_RESOURCES {
            all.sort_by_key(|(name, _)| !settings.names_resource(name));
            let gpus = all
                .drain(MAX_RESOURCES..)
                .filter(|(name, _)| settings.names_resource(name));
            let whole = gpus.map(|(_, request)| request.count()).fold(0, u64::saturating_add);
            let running = Devices {
                whole,
                ..Devices::default()
            };
            all.push((
                USUAL_RESOURCE.into(),
                Request {
                    running,
                    starting: running,
                },
            ));
        }
        Self(all.into())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each resource with the number of its devices.
    pub fn counts(&self) -> impl Iterator<Item = (&str, u64)> {
        self.0.iter().map(|(name, request)| (&**name, request.count()))
    }

    /// Whether a container asks for a part of a GPU.
    pub fn has_fractions(&self) -> bool {
        self.0
            .iter()
            .any(|(_, request)| request.running.at_least(request.starting).fractions.count > 0)
    }

    pub fn charge(&self, placed: Placed) -> Amount {
        let gpus = self.0.iter().filter(|(name, _)| placed.hardware.is_gpu(name));
        gpus.map(|(name, request)| {
            request
                .running
                .charge(name, placed)
                .at_least(request.starting.charge(name, placed))
        })
        .sum()
    }
}

impl Request {
    fn count(&self) -> u64 {
        self.running.count().max(self.starting.count())
    }
}

impl Devices {
    /// The devices of each resource of which a container asks for some.
    fn of(resources: &ResourceList, settings: &GpuSettings) -> BTreeMap<Box<str>, Self> {
        let mut all = BTreeMap::new();
        for (name, whole) in resources.iter().filter(|(name, _)| !is_size(name)) {
            all.insert(
                name.into(),
                Self {
                    whole,
                    ..Self::default()
                },
            );
        }
        for (name, fractions) in Fractions::of_container(|name| resources.get(name), settings.share_memory_factor) {
            all.insert(name.into(), Self { whole: 0, fractions });
        }
        all.retain(|_, devices| devices.count() > 0);
        all
    }

    fn count(self) -> u64 {
        self.whole.saturating_add(self.fractions.count)
    }

    fn plus(self, other: Self) -> Self {
        Self {
            whole: self.whole.saturating_add(other.whole),
            fractions: self.fractions.plus(other.fractions),
        }
    }

    fn at_least(self, other: Self) -> Self {
        Self {
            whole: self.whole.max(other.whole),
            fractions: self.fractions.at_least(other.fractions),
        }
    }

    fn charge(self, resource: &str, placed: Placed) -> Amount {
        if resource == USUAL_RESOURCE && placed.has_only_whole_cards() {
            return placed.charge_for(resource, self.count());
        }
        let fractions = self.fractions.charge(resource, placed);
        if self.whole == 0 {
            fractions
        } else {
            fractions + placed.charge_for(resource, self.whole)
        }
    }
}
