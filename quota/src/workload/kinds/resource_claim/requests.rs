//! The devices that a claim or a claim template asks for.

use serde::Deserialize;

use crate::amount::{Amount, count};
use crate::requests::hardware::{Hardware, Placed};

/// The most devices that a claim can be allocated.
const MAX_DEVICES: u64 = 32;

/// The `spec` of a ResourceClaim.
#[derive(Debug, Default, PartialEq, Hash, Deserialize)]
#[serde(default)]
pub struct DeviceRequests {
    devices: Devices,
}

#[derive(Debug, Default, PartialEq, Hash, Deserialize)]
#[serde(default)]
struct Devices {
    requests: Vec<Request>,
}

#[derive(Debug, Default, PartialEq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Request {
    exactly: Option<Wanted>,
    first_available: Vec<Wanted>,
    /// The request's name, and in `v1beta1` also the fields of `exactly`.
    #[serde(flatten)]
    own: Wanted,
}

#[derive(Debug, Default, PartialEq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Wanted {
    name: Box<str>,
    device_class_name: Box<str>,
    allocation_mode: Box<str>,
    count: Option<i64>,
    admin_access: bool,
}

impl Wanted {
    fn takes_all(&self) -> bool {
        &*self.allocation_mode == "All"
    }

    fn count(&self) -> u64 {
        if self.admin_access {
            0
        } else if self.takes_all() {
            MAX_DEVICES
        } else {
            // The API server defaults a 0 too.
            self.count.map_or(1, count).max(1)
        }
    }
}

impl Request {
    fn alternatives(&self) -> impl Iterator<Item = &Wanted> {
        let all = self.exactly.iter().chain(&self.first_available).chain([&self.own]);
        all.filter(|wanted| !wanted.device_class_name.is_empty())
    }
}

impl DeviceRequests {
    /// The GPUs of all requests. Of a request's alternatives the largest counts, by each measure.
    pub fn charge(&self, placed: Placed) -> Amount {
        let largest = |request: &Request| {
            let charges = request
                .alternatives()
                .map(|wanted| placed.of_class(&wanted.device_class_name, wanted.count()));
            charges.fold(Amount::default(), |most, one| most.at_least(one))
        };
        self.devices.requests.iter().map(largest).sum()
    }

    /// Whether a request is for all the GPUs of a Node.
    pub fn takes_all(&self, hardware: Hardware) -> bool {
        let mut alternatives = self.devices.requests.iter().flat_map(Request::alternatives);
        alternatives.any(|wanted| wanted.takes_all() && hardware.is_gpu_class(&wanted.device_class_name))
    }

    /// The class of the request that an allocation calls `name`, which is `request` or `request/alternative`.
    pub(super) fn class_of(&self, name: &str) -> Option<&str> {
        let (name, alternative) = name.split_once('/').unwrap_or((name, ""));
        let request = self
            .devices
            .requests
            .iter()
            .find(|request| *request.own.name == *name)?;
        let wanted = request
            .alternatives()
            .find(|wanted| alternative.is_empty() || *wanted.name == *alternative)?;
        Some(&wanted.device_class_name)
    }
}
