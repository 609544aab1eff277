//! The models of GPU, such as the H100, and which of them a Pod may get.

use std::sync::Arc;

use admitd_core::k8s::object::Labels;

/// The most models that a config can have, since each is one bit of [`Eligible`].
pub const MAX_MODELS: usize = u128::BITS as usize;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GpuModel {
    pub name: Arc<str>,
    pub node_labels: Labels,
    pub resource: Option<String>,
    pub device_class: Option<String>,
    pub memory_bytes: Option<u64>,
    /// The price itself is the meter's, so that a new one does not make the view count anew.
    pub has_price: bool,
}

impl GpuModel {
    /// Whether it is a whole GPU of NVIDIA's, however that is asked for.
    pub fn is_usual(&self) -> bool {
        self.resource.is_none() && self.device_class.is_none()
    }

    /// Whether a Node with these labels has it. A model without `nodeLabels` may be on any.
    pub fn is_on(&self, node: &Labels) -> bool {
        self.node_labels.iter().all(|(key, value)| node.get(key) == Some(value))
    }
}

/// The models that a Pod's placement does not rule out, by their place in the settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Eligible(u128);

impl Eligible {
    pub const ALL: Self = Self(u128::MAX);

    /// `allowed` has a flag for each model, in the order of the settings.
    pub fn of(allowed: impl Iterator<Item = bool>) -> Self {
        Self(
            allowed
                .enumerate()
                .map(|(index, is_allowed)| u128::from(is_allowed) << index)
                .sum(),
        )
    }

    pub fn has(self, index: usize) -> bool {
        self.0 & (1 << index) != 0
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}
