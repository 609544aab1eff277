//! The settings that turn a manifest into a charge.

use super::model::GpuModel;
use super::share;
use crate::k8s::names::{Pattern, any_matches};

/// The `gpu-quota` policy documents these fields as its settings.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Rates {
    pub(crate) vram_per_device_gib: u64,
    pub(crate) gpu_resource_names: Vec<Pattern>,
    /// `None` leaves it to the cluster.
    pub(crate) kserve_namespace: Option<String>,
    pub(crate) knative_by_default: bool,
    pub(crate) kserve_preset_prefix: String,
    /// Whether Pods, and with them ResourceClaims, are among the counted kinds.
    pub(crate) counts_pods: bool,
    pub(crate) gpu_device_classes: Vec<Pattern>,
    pub(crate) models: Vec<GpuModel>,
}

/// Before the name of a device class, it makes a container resource.
pub(crate) const DEVICE_CLASS_PREFIX: &str = "deviceclass.resource.kubernetes.io/";

/// What KServe puts before the names of its presets, unless it is told otherwise.
pub(crate) const DEFAULT_PRESET_PREFIX: &str = "kserve-";

impl Rates {
    pub(crate) fn is_gpu(&self, resource_name: &str) -> bool {
        if share::is_size(resource_name) {
            return false;
        }
        let device_class = resource_name.strip_prefix(DEVICE_CLASS_PREFIX);
        any_matches(&self.gpu_resource_names, resource_name) || device_class.is_some_and(|name| self.is_gpu_class(name))
    }

    pub(crate) fn is_gpu_class(&self, device_class: &str) -> bool {
        any_matches(&self.gpu_device_classes, device_class)
    }
}

/// The 20 of `3g.20gb` or `1c.3g.20gb.me`; 0 if there is none.
pub(crate) fn gib_before_gb(profile: &str) -> u64 {
    let Some((before, _)) = profile.split_once("gb") else {
        return 0;
    };
    let digits = before.rsplit(|c: char| !c.is_ascii_digit()).next().unwrap_or_default();
    if digits.is_empty() {
        0
    } else {
        digits.parse().unwrap_or(u64::MAX)
    }
}
