//! The devices that the scheduler has given a claim, and the Pods that may use them.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::requests::DeviceRequests;
use crate::amount::Amount;
use crate::requests::hardware::{Device, Hardware, Placed};
use crate::requests::model::Eligible;
use crate::requests::node_affinity::Required;
use crate::workload::owner_reference::Owner;

#[derive(Debug, PartialEq)]
pub struct Allocation {
    /// Each device once, however many requests and Pods share it.
    devices: Vec<AllocatedDevice>,
    /// `None` if the devices are not those of one Node.
    pub node: Option<Box<str>>,
    /// The Pods in `reservedFor`.
    pub pods: Vec<Owner>,
    /// Whether `reservedFor` has something else too, such as a PodGroup.
    pub has_other_consumers: bool,
}

#[derive(Debug, PartialEq)]
struct AllocatedDevice {
    driver: Box<str>,
    class: Box<str>,
    name: Box<str>,
}

/// The `status` of a ResourceClaim.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status {
    allocation: Option<Stored>,
    reserved_for: Vec<Consumer>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Stored {
    devices: Devices,
    node_selector: Required,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Devices {
    results: Vec<DeviceResult>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DeviceResult {
    request: String,
    driver: String,
    pool: String,
    device: String,
    admin_access: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Consumer {
    resource: String,
    name: String,
    uid: String,
}

impl Allocation {
    pub(super) fn of(status: Status, requests: &DeviceRequests) -> Option<Self> {
        let Stored { devices, node_selector } = status.allocation?;
        let mut seen = BTreeSet::new();
        let results = devices
            .results
            .iter()
            .filter(|result| !result.admin_access && seen.insert((&result.driver, &result.pool, &result.device)));
        let device = |result: &DeviceResult| AllocatedDevice {
            driver: result.driver.as_str().into(),
            class: requests.class_of(&result.request).unwrap_or_default().into(),
            name: result.device.as_str().into(),
        };
        let (pods, others): (Vec<_>, Vec<_>) = status
            .reserved_for
            .iter()
            .partition(|consumer| consumer.resource == "pods");
        Some(Self {
            devices: results.map(device).collect(),
            node: node_selector
                .node_selector_terms
                .first()
                .and_then(|term| term.node_name())
                .map(Box::from),
            pods: pods.iter().map(|pod| Owner::pod(&pod.name, &pod.uid)).collect(),
            has_other_consumers: !others.is_empty(),
        })
    }

    /// The devices that are GPUs by their driver, as the models of their Node.
    pub fn charge(&self, hardware: Hardware) -> Amount {
        self.charge_near(hardware.on(Eligible::ALL))
    }

    /// The same, with `fallback` as the hardware if the allocation names no known Node.
    pub fn charge_near(&self, fallback: Placed) -> Amount {
        let hardware = fallback.hardware;
        let placed = self
            .node
            .as_ref()
            .and_then(|node| hardware.on_node(node))
            .unwrap_or(fallback);
        let mut charge = Amount::default();
        for AllocatedDevice { driver, class, name } in &self.devices {
            if !hardware.classes.drivers.contains(&**driver) && !hardware.is_gpu_class(class) {
                continue;
            }
            // NVIDIA's driver gives a slice a name such as `gpu-0-mig-1g10gb-19-0`.
            let profile = name.split_once("-mig-").map(|(_, profile)| profile);
            let device = Device::Claimed {
                class,
                driver,
                is_slice: profile.is_some(),
            };
            charge += match profile {
                Some(profile) => placed.slices(device, profile, 1),
                None => placed.whole(device, 1),
            };
        }
        charge
    }
}
