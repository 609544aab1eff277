//! Parts of a device, as HAMi, Volcano, KAI and Run:ai hand them out. A fractional GPU counts as one GPU with a size.

use admitd_core::k8s::object::Meta;

use super::hardware::billed::Portion;
use super::hardware::{Device, Placed};
use super::resource_names::SCHEMES;
use crate::amount::{Amount, Measure, capped};

const MIB: u64 = 1 << 20;

const DEVICES: &str = "gpu-fraction-num-devices";
const MEMORY: &str = "gpu-memory";
const FRACTION: &str = "gpu-fraction";
/// The annotations by which a Pod asks KAI or Run:ai for fractional GPUs.
pub const ANNOTATIONS: [&str; 3] = [DEVICES, MEMORY, FRACTION];
/// The annotation that names the container which gets them, if that is not the first.
pub const CONTAINER_ANNOTATION: &str = "gpu-fraction-container-name";

/// Some fractional GPUs. Their memory is `mebibytes`, plus `devices` times that of a whole GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Fractions {
    pub count: u64,
    mebibytes: u64,
    devices: f64,
}

impl Fractions {
    /// `count` of `mebibytes` each, else of a `part` of a device, else of all of it.
    fn new(count: u64, mebibytes: Option<u64>, part: Option<f64>) -> Self {
        let part = if mebibytes.is_some() {
            0.0
        } else {
            part.unwrap_or(1.0).min(1.0)
        };
        Self {
            count,
            mebibytes: mebibytes.unwrap_or(0).saturating_mul(count),
            devices: part * count as f64,
        }
    }

    /// The fractions of each resource that counts them, for a container that has `amount` of each resource.
    pub(crate) fn of_container(amount: impl Fn(&str) -> Option<u64>, memory_factor: u64) -> Vec<(&'static str, Self)> {
        let size = |name: &str| amount(name).filter(|&size| size > 0);
        let mut all = Vec::new();
        for scheme in SCHEMES
            .iter()
            .filter(|scheme| scheme.sizes().any(|name| size(name).is_some()))
        {
            let part = size(scheme.percent).map(|percent| percent as f64 / 100.0);
            let units = scheme
                .mebibytes
                .iter()
                .find_map(|name| size(name))
                .filter(|_| !scheme.prefers_percent || part.is_none());
            let mebibytes = units.map(|units| units.saturating_mul(memory_factor));
            let mut counts: Vec<_> = scheme
                .counts
                .iter()
                .filter_map(|&name| Some((name, amount(name)?)))
                .collect();
            if counts.is_empty() {
                counts.push((scheme.counts[0], 1));
            }
            let is_exclusive = scheme.cores.and_then(size).is_some_and(|percent| percent >= 100);
            let (mebibytes, part) = if is_exclusive { (None, None) } else { (mebibytes, part) };
            all.extend(
                counts
                    .into_iter()
                    .map(|(name, count)| (name, Self::new(count, mebibytes, part))),
            );
        }
        all
    }

    /// The fractions that a Pod's annotations ask for. An annotation that we cannot read may still get it a device.
    pub fn of_annotations(meta: &Meta) -> Self {
        let number = |key| meta.annotation(key)?.parse::<f64>().ok();
        let asks = |key| meta.annotation(key).is_some() && number(key) != Some(0.0);
        if !ANNOTATIONS.into_iter().any(asks) {
            return Self::default();
        }
        let positive = |key| number(key).filter(|&number| number > 0.0);
        let whole = |key| positive(key).map(|number| number.ceil() as u64);
        Self::new(whole(DEVICES).unwrap_or(1), whole(MEMORY), positive(FRACTION))
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            count: self.count.saturating_add(other.count),
            mebibytes: self.mebibytes.saturating_add(other.mebibytes),
            devices: self.devices + other.devices,
        }
    }

    pub(crate) fn at_least(self, other: Self) -> Self {
        Self {
            count: self.count.max(other.count),
            mebibytes: self.mebibytes.max(other.mebibytes),
            devices: self.devices.max(other.devices),
        }
    }

    /// The charge of these fractions of the GPUs that `resource` asks for.
    pub(crate) fn charge(self, resource: &str, placed: Placed) -> Amount {
        if self.count == 0 {
            return Amount::default();
        }
        let device = Device::Resource(resource);
        if placed.hardware.is_for_bill {
            let share = Portion::Share {
                bytes: self.mebibytes.saturating_mul(MIB),
                cards: self.devices,
            };
            return placed.billed(device, self.count, share);
        }
        let of_devices = (placed.size_of(device) as f64 * self.devices).ceil() as u64;
        let has_unknown_size = self.devices > 0.0 && of_devices == 0;
        let bytes = of_devices.saturating_add(self.mebibytes.saturating_mul(MIB));
        let gpus = placed.sized(device, self.count, 0);
        let gpus = if has_unknown_size { gpus } else { gpus.without_unsized() };
        gpus + Amount::of(&Measure::Memory, capped(bytes))
    }
}
