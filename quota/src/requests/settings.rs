//! The settings that turn a manifest into a charge.

use admitd_core::k8s::names::{Pattern, any_matches};

use super::model::{Eligible, GpuModel};
use super::node_affinity::{Affinity, NodeSelector};
use super::resource_names::{DEVICE_CLASS_PREFIX, is_size};
use crate::amount::GIB;

/// The `gpu-quota` policy documents these fields as its settings.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GpuSettings {
    pub vram_per_device_gib: u64,
    pub gpu_resource_names: Vec<Pattern>,
    /// `None` leaves it to the cluster.
    pub kserve_namespace: Option<String>,
    pub knative_by_default: bool,
    pub kserve_preset_prefix: String,
    /// Whether Pods, and with them ResourceClaims, are among the counted kinds.
    pub counts_pods: bool,
    pub gpu_device_classes: Vec<Pattern>,
    pub models: Vec<GpuModel>,
}

/// The prefix of the names of KServe's presets, unless KServe is told otherwise.
pub const DEFAULT_PRESET_PREFIX: &str = "kserve-";

impl GpuSettings {
    pub fn model(&self, name: &str) -> Option<&GpuModel> {
        self.models.iter().find(|model| *model.name == *name)
    }

    /// The memory of `model` in bytes; 0 if it is unknown.
    pub(crate) fn memory_of(&self, model: &GpuModel) -> u64 {
        model.memory_bytes.unwrap_or(self.device_bytes())
    }

    pub(crate) fn device_bytes(&self) -> u64 {
        self.vram_per_device_gib.saturating_mul(GIB)
    }

    pub(crate) fn eligible(&self, selector: &NodeSelector, affinity: &Affinity) -> Eligible {
        let is_allowed = |model: &GpuModel| selector.allows(&model.node_labels) && affinity.allows(&model.node_labels);
        Eligible::of(self.models.iter().map(is_allowed))
    }

    pub fn is_gpu(&self, resource_name: &str) -> bool {
        if is_size(resource_name) {
            return false;
        }
        let device_class = resource_name.strip_prefix(DEVICE_CLASS_PREFIX);
        any_matches(&self.gpu_resource_names, resource_name) || device_class.is_some_and(|name| self.is_gpu_class(name))
    }

    pub(crate) fn is_gpu_class(&self, device_class: &str) -> bool {
        any_matches(&self.gpu_device_classes, device_class)
    }
}
