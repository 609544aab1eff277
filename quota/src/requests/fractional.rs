//! Parts of a device, as HAMi, Volcano, KAI and Run:ai hand them out. A share is one GPU with a size.

use admitd_core::k8s::object::Meta;

use super::model::Device;
use super::placed::Placed;
use super::resource_names::{SCHEMES, USUAL_RESOURCE};
use crate::amount::Amount;

const MIB: u64 = 1 << 20;

const DEVICES: &str = "gpu-fraction-num-devices";
const MEMORY: &str = "gpu-memory";
const FRACTION: &str = "gpu-fraction";
/// The annotations by which a Pod asks KAI or Run:ai for shares.
pub const ANNOTATIONS: [&str; 3] = [DEVICES, MEMORY, FRACTION];

/// The charge of each resource name that counts shares, for a container that has `amount` of each resource.
pub(crate) fn of_container(amount: impl Fn(&str) -> Option<u64>, placed: Placed) -> Vec<(&'static str, Amount)> {
    let size = |name: &str| amount(name).filter(|&size| size > 0);
    let mut charges = Vec::new();
    for scheme in SCHEMES
        .iter()
        .filter(|scheme| scheme.sizes().any(|name| size(name).is_some()))
    {
        let mebibytes = scheme.mebibytes.iter().find_map(|name| size(name));
        let part = size(scheme.percent).map(|percent| percent as f64 / 100.0);

        let given = scheme.counts.iter().filter_map(|&name| Some((name, amount(name)?)));
        let mut counts: Vec<_> = given.collect();
        if counts.is_empty() {
            counts.push((scheme.counts[0], 1));
        }
        counts.retain(|(name, _)| placed.gpu_settings.is_gpu(name));
        for (name, count) in counts {
            charges.push((name, share(name, mebibytes, part, placed).times(count)));
        }
    }
    charges
}

/// The fractional GPUs that a Pod's annotations ask for. An annotation that we cannot read may still get it a device.
pub fn of_annotations(meta: &Meta, placed: Placed) -> Amount {
    let number = |key| meta.annotation(key)?.parse::<f64>().ok();
    let asks = |key| meta.annotation(key).is_some() && number(key) != Some(0.0);
    if !ANNOTATIONS.into_iter().any(asks) {
        return Amount::default();
    }
    let positive = |key| number(key).filter(|&number| number > 0.0);
    let whole = |key| positive(key).map(|number| number.ceil() as u64);
    share(USUAL_RESOURCE, whole(MEMORY), positive(FRACTION), placed).times(whole(DEVICES).unwrap_or(1))
}

/// One fractional GPU of `mebibytes`, else of a `part` of the device, else of all of it.
fn share(resource_name: &str, mebibytes: Option<u64>, part: Option<f64>, placed: Placed) -> Amount {
    let device = Device::Resource(resource_name);
    let bytes = match (mebibytes, part) {
        (Some(mebibytes), _) => mebibytes.saturating_mul(MIB),
        (None, Some(part)) => (placed.size_of(device) as f64 * part.min(1.0)).ceil() as u64,
        (None, None) => placed.size_of(device),
    };
    placed.sized(device, 1, bytes)
}
