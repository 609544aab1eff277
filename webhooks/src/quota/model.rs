//! GPU models, and what a request costs when it may land on several.

use std::sync::Arc;

use super::amount::{Amount, GIB, Measure};
use super::placement::{Affinity, NodeSelector};
use super::rates::{DEVICE_CLASS_PREFIX, Rates, gib_before_gb};
use super::share;
use crate::k8s::object::Labels;

/// One bit of [`Eligible`] stands for each.
pub(crate) const MAX_MODELS: usize = u128::BITS as usize;

/// The resource of a model that names neither a resource nor a device class.
pub const USUAL_RESOURCE: &str = "nvidia.com/gpu";
const USUAL_CLASS: &str = "gpu.nvidia.com";
/// Before a profile, it makes the resource of a MIG slice.
pub const MIG_PREFIX: &str = "nvidia.com/mig-";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct GpuModel {
    pub name: Arc<str>,
    pub node_labels: Labels,
    pub resource: Option<String>,
    pub device_class: Option<String>,
    pub memory_bytes: Option<u64>,
    /// The price itself is the meter's, so that a new one does not make the view count anew.
    pub has_price: bool,
}

/// How a GPU is asked for.
#[derive(Clone, Copy)]
pub(crate) enum Device<'a> {
    Resource(&'a str),
    Class(&'a str),
}

impl GpuModel {
    fn fits(&self, device: Device) -> bool {
        let is_usual = self.resource.is_none() && self.device_class.is_none();
        match device {
            Device::Resource(name) => self.resource.as_deref() == Some(name) || (is_usual && share::is_count(name)),
            Device::Class(name) => self.device_class.as_deref() == Some(name) || (is_usual && name == USUAL_CLASS),
        }
    }
}

/// The models that a Pod's placement does not rule out, by their place in the settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Eligible(u128);

impl Eligible {
    pub const ALL: Self = Self(u128::MAX);

    pub fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Rates {
    pub(crate) fn model(&self, name: &str) -> Option<&GpuModel> {
        self.models.iter().find(|model| *model.name == *name)
    }

    /// In bytes; 0 if it is unknown.
    pub(crate) fn memory_of(&self, model: &GpuModel) -> u64 {
        model.memory_bytes.unwrap_or(self.device_bytes())
    }

    fn device_bytes(&self) -> u64 {
        self.vram_per_device_gib.saturating_mul(GIB)
    }

    pub(crate) fn eligible(&self, selector: &NodeSelector, affinity: &Affinity) -> Eligible {
        let mut bits = 0;
        for (index, model) in self.models.iter().enumerate() {
            if selector.allows(&model.node_labels) && affinity.allows(&model.node_labels) {
                bits |= 1 << index;
            }
        }
        Eligible(bits)
    }

    pub(crate) fn on(&self, eligible: Eligible) -> Placed<'_> {
        Placed { rates: self, eligible }
    }
}

/// The rates for the requests of one Pod.
#[derive(Clone, Copy)]
pub(crate) struct Placed<'a> {
    pub rates: &'a Rates,
    eligible: Eligible,
}

impl Placed<'_> {
    fn candidates(&self, device: Device) -> impl Iterator<Item = &GpuModel> {
        let indexed = self.rates.models.iter().enumerate();
        let fitting = indexed.filter(move |(index, model)| self.eligible.0 & (1 << index) != 0 && model.fits(device));
        fitting.map(|(_, model)| model)
    }

    /// The memory of the largest that it could be; 0 if that is unknown.
    pub fn size_of(&self, device: Device) -> u64 {
        let sizes = self.candidates(device).map(|model| self.rates.memory_of(model));
        sizes.max().unwrap_or(self.rates.device_bytes())
    }

    /// `count` GPUs of `bytes` each. Until they are pinned, they count toward every model that they could be.
    pub fn sized(&self, device: Device, count: u64, bytes: u64) -> Amount {
        let of_model = |model: &GpuModel| Amount::of(&Measure::Model(model.name.clone()), count);
        Amount::sized(count, bytes) + self.candidates(device).map(of_model).sum::<Amount>()
    }

    pub fn whole(&self, device: Device, count: u64) -> Amount {
        self.sized(device, count, self.size_of(device))
    }

    /// The charge for `count` of a container resource.
    pub fn charge_for(&self, resource: &str, count: u64) -> Amount {
        if !self.rates.is_gpu(resource) {
            return Amount::default();
        }
        if let Some(class) = resource.strip_prefix(DEVICE_CLASS_PREFIX) {
            return self.whole(Device::Class(class), count);
        }
        let device = Device::Resource(resource);
        let Some(profile) = resource.strip_prefix(MIG_PREFIX) else {
            return self.whole(device, count);
        };
        let bytes = match gib_before_gb(profile) {
            0 => self
                .candidates(device)
                .filter_map(|model| model.memory_bytes)
                .max()
                .unwrap_or(0),
            gib => gib.saturating_mul(GIB),
        };
        self.sized(device, count, bytes)
    }
}
