//! The names of the container resources and device classes by which Pods ask for GPUs.

/// The container resources that are GPUs, unless the config names others. A final `*` makes a prefix.
pub const GPU_RESOURCES: [&str; 35] = [
    "nvidia.com/gpu",
    "nvidia.com/gpu.shared",
    "nvidia.com/mig-*",
    "amd.com/gpu",
    "intel.com/gpu",
    "gpu.intel.com/i915",
    "gpu.intel.com/xe",
    "habana.ai/gaudi",
    "amd.com/spx_*",
    "amd.com/dpx_*",
    "amd.com/tpx_*",
    "amd.com/qpx_*",
    "amd.com/cpx_*",
    "gpu.intel.com/dxg",
    "volcano.sh/vgpu-number",
    "volcano.sh/gpu-number",
    "intel.com/gaudi",
    "aws.amazon.com/neuron",
    "aws.amazon.com/neuroncore",
    "birentech.com/gpu",
    "cambricon.com/mlu",
    "cambricon.com/vmlu",
    "enflame.com/gcu",
    "enflame.com/drs-gcu",
    "huawei.com/Ascend*",
    "hygon.com/dcu",
    "hygon.com/dcunum",
    "ibm.com/spyre_*",
    "iluvatar.ai/*",
    "kunlunxin.com/xpu",
    "kunlunxin.com/vxpu",
    "metax-tech.com/gpu",
    "metax-tech.com/sgpu",
    "mthreads.com/vgpu",
    "vastaitech.com/va",
];

/// The endings of the resources that give the size of an Ascend or an Iluvatar device, and are no devices themselves.
const SIZE_SUFFIXES: [&str; 4] = ["-memory", "-core", ".vMem", ".vCore"];

/// The DRA device classes that are GPUs unless the config names others, each with its driver.
pub const GPU_DEVICE_CLASSES: [(&str, &str); 7] = [
    (USUAL_CLASS, USUAL_DRIVER),
    (MIG_CLASS, USUAL_DRIVER),
    ("vfio.gpu.nvidia.com", USUAL_DRIVER),
    ("gpu.amd.com", "gpu.amd.com"),
    ("gpu.intel.com", "gpu.intel.com"),
    ("gpu-vfio.intel.com", "gpu.intel.com"),
    ("gaudi.intel.com", "gaudi.intel.com"),
];

/// The DRA driver that hands out the same devices as each resource of a device plugin.
pub const DRIVERS_OF_RESOURCES: [(&str, &str); 7] = [
    (USUAL_RESOURCE, USUAL_DRIVER),
    ("amd.com/gpu", "gpu.amd.com"),
    ("intel.com/gpu", "gpu.intel.com"),
    ("gpu.intel.com/i915", "gpu.intel.com"),
    ("gpu.intel.com/xe", "gpu.intel.com"),
    ("habana.ai/gaudi", "gaudi.intel.com"),
    ("intel.com/gaudi", "gaudi.intel.com"),
];

/// The resource of a model that names neither a resource nor a device class.
pub const USUAL_RESOURCE: &str = "nvidia.com/gpu";

/// The name that time-slicing may give it.
pub const TIME_SLICED_RESOURCE: &str = "nvidia.com/gpu.shared";

pub const USUAL_CLASS: &str = "gpu.nvidia.com";
pub const USUAL_DRIVER: &str = "gpu.nvidia.com";
pub const MIG_CLASS: &str = "mig.nvidia.com";

/// The resource of a MIG slice is this prefix and its profile, as in `nvidia.com/mig-1g.10gb`.
pub const MIG_PREFIX: &str = "nvidia.com/mig-";

/// A container asks for a DRA device by this prefix and the name of the device class.
pub const DEVICE_CLASS_PREFIX: &str = "deviceclass.resource.kubernetes.io/";

/// The container resources by which one scheduler is asked for shares.
pub struct Scheme {
    /// The resources that give the number of GPUs. A container that gives only a size gets one of the first.
    pub counts: &'static [&'static str],
    pub mebibytes: &'static [&'static str],
    pub percent: &'static str,
    /// Whether the scheduler goes by the percentage where a container gives both sizes.
    pub prefers_percent: bool,
    /// The resource that gives a percentage of the GPU's cores. With 100, nobody else gets on that GPU.
    pub cores: Option<&'static str>,
}

pub const SCHEMES: [Scheme; 2] = [
    Scheme {
        counts: &[USUAL_RESOURCE],
        mebibytes: &["nvidia.com/gpumem"],
        percent: "nvidia.com/gpumem-percentage",
        prefers_percent: false,
        cores: Some("nvidia.com/gpucores"),
    },
    Scheme {
        counts: &["volcano.sh/vgpu-number", "volcano.sh/gpu-number"],
        mebibytes: &["volcano.sh/vgpu-memory", "volcano.sh/gpu-memory"],
        percent: "volcano.sh/vgpu-memory-percentage",
        prefers_percent: true,
        cores: None,
    },
];

impl Scheme {
    pub fn sizes(&self) -> impl Iterator<Item = &'static str> {
        self.mebibytes.iter().copied().chain(self.cores).chain([self.percent])
    }
}

/// The container resources that size a share, and are no GPUs themselves.
pub fn sizes() -> impl Iterator<Item = &'static str> {
    SCHEMES.iter().flat_map(Scheme::sizes)
}

pub fn is_size(resource_name: &str) -> bool {
    sizes().any(|size| size == resource_name) || SIZE_SUFFIXES.iter().any(|suffix| resource_name.ends_with(suffix))
}

/// Whether the resource asks for NVIDIA's GPUs, whole or in fractions.
pub fn is_count(resource_name: &str) -> bool {
    SCHEMES.iter().any(|scheme| scheme.counts.contains(&resource_name))
}

/// The 20 of `3g.20gb` or `1c.3g.20gb.me`; 0 if there is none.
pub fn gib_before_gb(profile: &str) -> u64 {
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
