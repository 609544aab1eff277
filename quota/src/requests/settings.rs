//! The settings that turn a manifest into a charge.

use admitd_core::k8s::names::{Pattern, any_matches};
use admitd_core::k8s::object::Labels;

use super::exporter::Exporter;
use super::model::{Eligible, GpuModel};
use super::node_affinity::Placement;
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
    /// The MiB in one unit of the sizes that HAMi and Volcano are given.
    pub share_memory_factor: u64,
    pub defer_to_kueue: bool,
    /// The longest that a preemptible Pod may take to stop. `None` if nothing preempts, and so all work is regular.
    pub max_grace_seconds: Option<u16>,
    /// The Pods that the view keeps for `gpu-activity`.
    pub exporters: Vec<Exporter>,
    pub owner_keys: Vec<String>,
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

    /// The models whose own `nodeLabels` do not contradict `placement`.
    pub(crate) fn eligible(&self, placement: &Placement) -> Eligible {
        Eligible::of(self.models.iter().map(|model| placement.allows(&model.node_labels)))
    }

    /// The models that a Node with these labels has.
    pub(crate) fn models_on(&self, node: &Labels) -> Eligible {
        Eligible::of(self.models.iter().map(|model| model.is_on(node)))
    }

    /// Whether the config names the resource as a GPU. A DeviceClass can make others into GPUs too.
    pub fn names_resource(&self, resource: &str) -> bool {
        let class = resource.strip_prefix(DEVICE_CLASS_PREFIX);
        (any_matches(&self.gpu_resource_names, resource) && !is_size(resource))
            || class.is_some_and(|class| self.names_class(class))
    }

    pub(crate) fn names_class(&self, device_class: &str) -> bool {
        any_matches(&self.gpu_device_classes, device_class)
    }
}
