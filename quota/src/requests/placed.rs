//! What a request costs when its Pod may land on several models.
//!
//! With the models `h100` (80 GiB) and `l4` (24 GiB), 2 of `nvidia.com/gpu` count as 2 H100s, 2 L4s and 160 GiB.
//! With a `nodeSelector` for the L4, they count as 2 L4s and 48 GiB.

use super::model::{Device, Eligible, GpuModel};
use super::resource_names::{DEVICE_CLASS_PREFIX, MIG_PREFIX, gib_before_gb};
use super::settings::GpuSettings;
use crate::amount::{Amount, GIB, Measure};

impl GpuSettings {
    /// The settings for a Pod that may get the `eligible` models.
    pub fn on(&self, eligible: Eligible) -> Placed<'_> {
        Placed {
            gpu_settings: self,
            eligible,
        }
    }
}

/// The settings for a Pod, together with the models that it may get.
#[derive(Clone, Copy)]
pub struct Placed<'a> {
    pub gpu_settings: &'a GpuSettings,
    eligible: Eligible,
}

impl Placed<'_> {
    fn candidates(&self, device: Device) -> impl Iterator<Item = &GpuModel> {
        let indexed = self.gpu_settings.models.iter().enumerate();
        let fitting = indexed.filter(move |(index, model)| self.eligible.has(*index) && model.fits(device));
        fitting.map(|(_, model)| model)
    }

    /// The memory of the largest that it could be; 0 if that is unknown.
    pub fn size_of(&self, device: Device) -> u64 {
        let sizes = self.candidates(device).map(|model| self.gpu_settings.memory_of(model));
        sizes.max().unwrap_or(self.gpu_settings.device_bytes())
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
        if !self.gpu_settings.is_gpu(resource) {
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
