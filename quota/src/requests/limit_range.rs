//! The GPUs that a LimitRange gives to each container that names none.

use admitd_core::k8s::core::LIMIT_RANGES;
use admitd_core::k8s::object::{DecodeError, Object};
use admitd_core::k8s::resource::Resource;
use admitd_core::store::{Projection, size};
use serde::Deserialize;

use super::container::ResourceList;
use super::hardware::Hardware;

/// A LimitRange, as the extended resources that it gives a container.
#[derive(Hash)]
pub struct LimitRange(ResourceList);

impl LimitRange {
    /// The limit that a container gets for each GPU resource that it does not name.
    pub fn default_gpus(&self, hardware: Hardware) -> impl Iterator<Item = (&str, u64)> {
        self.0
            .iter()
            .filter(move |(name, count)| *count > 0 && hardware.is_gpu(name))
    }
}

impl Projection for LimitRange {
    const RESOURCE: Resource = LIMIT_RANGES;

    fn size(&self) -> usize {
        size::size_of(self)
    }

    fn project(object: &Object) -> Result<Self, DecodeError> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Spec {
            limits: Vec<Limits>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Limits {
            r#type: String,
            max: ResourceList,
            default: ResourceList,
        }

        let mut defaults = ResourceList::default();
        for limits in object
            .spec::<Spec>()?
            .limits
            .iter()
            .filter(|limits| limits.r#type == "Container")
        {
            // The API server makes a `max` the default where none is given.
            defaults.overlay(&limits.max);
            defaults.overlay(&limits.default);
        }
        Ok(Self(defaults))
    }
}
