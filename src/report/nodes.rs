//! The labels and the capacity of a Node.

use std::collections::BTreeMap;

use admitd_core::k8s::object::{DecodeError, Labels, Object};
use admitd_core::k8s::quantity::Quantity;
use admitd_core::k8s::resource::Resource;
use admitd_core::store::Projection;
use admitd_quota::requests::settings::GpuSettings;
use serde::Deserialize;

pub struct Node {
    pub labels: Labels,
    capacity: BTreeMap<String, Quantity>,
}

impl Projection for Node {
    const RESOURCE: Resource = Resource::built_in("", "nodes", "Node").cluster_scoped();

    fn project(object: &Object) -> Result<Self, DecodeError> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Status {
            capacity: BTreeMap<String, Quantity>,
        }

        Ok(Self {
            labels: object.meta.labels.clone(),
            capacity: object.status::<Status>()?.capacity,
        })
    }
}

impl Node {
    /// Each resource of GPUs that the Node has, with their number.
    pub fn gpus(&self, settings: &GpuSettings) -> impl Iterator<Item = (&str, u64)> {
        let counts = self
            .capacity
            .iter()
            .map(|(resource, count)| (resource.as_str(), count.ceiling()));
        counts.filter(|(resource, count)| *count > 0 && settings.names_resource(resource))
    }
}
