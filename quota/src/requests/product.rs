//! What a Node's labels say about its cards, as the vendors' and the clouds' tools write them.

use std::sync::Arc;

use admitd_core::k8s::object::Labels;
use admitd_core::k8s::quantity::Quantity;

use super::resource_names::{MIG_PREFIX, TIME_SLICED_RESOURCE, USUAL_DRIVER, USUAL_RESOURCE};

/// How the Nodes that offer some resources say which model they have.
#[derive(Debug, PartialEq)]
pub struct Vendor {
    pub resources: &'static [&'static str],
    /// The DRA driver that hands out the same cards.
    pub driver: &'static str,
    /// The labels that name the product, the most exact first.
    pub products: &'static [&'static str],
    /// The label that gives the memory of one card, and the unit that it lacks.
    memory: Option<(&'static str, &'static str)>,
}

pub const VENDORS: &[Vendor] = &[
    Vendor {
        resources: &[USUAL_RESOURCE, TIME_SLICED_RESOURCE],
        driver: USUAL_DRIVER,
        products: &[
            "nvidia.com/gpu.product",
            "cloud.google.com/gke-accelerator",
            "k8s.amazonaws.com/accelerator",
            "karpenter.k8s.aws/instance-gpu-name",
            "eks.amazonaws.com/instance-gpu-name",
            "karpenter.azure.com/sku-gpu-name",
        ],
        memory: Some(("nvidia.com/gpu.memory", "Mi")),
    },
    Vendor {
        resources: &["amd.com/gpu"],
        driver: "gpu.amd.com",
        products: &["amd.com/gpu.product-name"],
        // As in 192G.
        memory: Some(("amd.com/gpu.vram", "i")),
    },
    Vendor {
        resources: &["gpu.intel.com/i915", "gpu.intel.com/xe"],
        driver: "gpu.intel.com",
        products: &["gpu.intel.com/product"],
        memory: None,
    },
];

/// NVIDIA's and GKE's labels for the number of `nvidia.com/gpu` that time-slicing makes of each device.
const REPLICAS_LABELS: [&str; 2] = [
    "nvidia.com/gpu.replicas",
    "cloud.google.com/gke-max-shared-clients-per-gpu",
];
/// GKE's label for the profile of the slices that a Node offers as `nvidia.com/gpu`.
const PARTITION_LABEL: &str = "cloud.google.com/gke-gpu-partition-size";
/// The number of cards in the Node.
pub const COUNT_LABEL: &str = "nvidia.com/gpu.count";

impl Vendor {
    /// The key and the value of the label that names the product of a Node.
    pub fn product_label<'a>(&self, node: &'a Labels) -> Option<(&'a String, &'a String)> {
        let named = |key: &&str| node.get_key_value(*key).filter(|(_, product)| !product.is_empty());
        self.products.iter().find_map(named)
    }

    /// The bytes of one card of a Node; 0 if its labels do not say.
    pub fn memory(&self, node: &Labels) -> u64 {
        let quantity = |(key, unit)| Some(Quantity(format!("{}{unit}", node.get(key)?)));
        self.memory.and_then(quantity).map_or(0, |memory| memory.ceiling())
    }
}

/// The cards of one Node.
#[derive(Debug, PartialEq)]
pub struct Product {
    pub vendor: &'static Vendor,
    /// The value of the product label, such as `NVIDIA-H100-80GB-HBM3`.
    pub name: Arc<str>,
    pub memory_bytes: u64,
    /// The number of devices that each card is offered as. It is 1 without time-slicing.
    pub replicas: u64,
    /// The profile of the slices that the Node offers as if they were cards.
    pub profile: Option<Box<str>>,
    /// The same as `replicas`, for each profile whose slices are time-sliced.
    slice_replicas: Box<[(Box<str>, u64)]>,
}

impl Product {
    pub fn of(node: &Labels) -> Option<Self> {
        let labelled = |vendor: &'static Vendor| Some((vendor, vendor.product_label(node)?.1));
        let (vendor, name) = VENDORS.iter().find_map(labelled)?;
        let replicas = REPLICAS_LABELS.iter().find_map(|key| node.get(*key)?.parse().ok());
        let of_slice = |(key, number): (&String, &String)| {
            let profile = key.strip_prefix(MIG_PREFIX)?.strip_suffix(".replicas")?;
            Some((profile.into(), number.parse().ok().filter(|number| *number > 1)?))
        };
        Some(Self {
            vendor,
            name: name.as_str().into(),
            memory_bytes: vendor.memory(node),
            replicas: replicas.unwrap_or(1).max(1),
            profile: mig_profile(name)
                .or(node.get(PARTITION_LABEL).map(String::as_str))
                .map(Box::from),
            slice_replicas: node.iter().filter_map(of_slice).collect(),
        })
    }

    /// The number of devices that each slice of `profile` is offered as.
    pub fn replicas_of(&self, profile: &str) -> u64 {
        let own = self
            .slice_replicas
            .iter()
            .find(|(own, _)| **own == *profile.trim_end_matches(".shared"));
        own.map_or(1, |(_, replicas)| *replicas)
    }
}

/// The `1g.10gb` of the product `NVIDIA-A100-SXM4-80GB-MIG-1g.10gb`, whose slices are offered as `nvidia.com/gpu`.
pub fn mig_profile(product: &str) -> Option<&str> {
    product.split_once("-MIG-").map(|(_, profile)| profile)
}

/// Whether a product's name is that of a slice or a share, and not of the whole card.
pub fn names_a_part(product: &str) -> bool {
    mig_profile(product).is_some() || product.ends_with("-SHARED")
}

/// Whether a label, whatever the product, says that the Nodes divide their cards.
pub fn tells_of_parts((key, value): (&String, &String)) -> bool {
    key == PARTITION_LABEL || (REPLICAS_LABELS.contains(&key.as_str()) && value != "1")
}
